# Prometheus rules for daemons that are scraped as the job "drover".
groups:
  - name: drover
    rules:
      - alert: DroverDown
        expr: up{job="drover"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
      - alert: DroverModelOutOfService
        expr: drover_model_in_service == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} cannot be served; see drover status."
      - alert: DroverDeviceLost
        expr: sum without (state) (drover_worker_state{state=~"quarantined|stuck"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} is quarantined or stuck; see drover crashes."
      - alert: DroverWorkerKeepsRestarting
        expr: increase(drover_worker_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "The worker of {{ $labels.device }} keeps restarting; see drover crashes."
      - alert: DroverRequestsFail
        expr: |
          sum without (outcome) (rate(drover_requests_total{outcome=~"internal|poison_request|resume_impossible|no_worker|model_unavailable"}[10m]))
            > 0.05 * sum without (outcome) (rate(drover_requests_total[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the requests to {{ $labels.model }} fail."
      - alert: DroverOverloaded
        expr: sum without (outcome) (rate(drover_requests_total{outcome=~"queue_full|queue_timeout"}[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} turns requests away."
