rule_files: [../../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'drover_worker_state{device="npu0",state="quarantined"}', values: 0 0 1 1}
      - {series: 'drover_worker_state{device="npu0",state="ready"}', values: 1 1 0 0}
      - {series: 'drover_requests_total{model="m",outcome="ok"}', values: 0+10x30}
      - {series: 'drover_requests_total{model="m",outcome="internal"}', values: 0+0x10 0+5x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: DroverDeviceLost}
      - eval_time: 3m
        alertname: DroverDeviceLost
        exp_alerts:
          - exp_labels: {severity: critical, device: npu0}
            exp_annotations: {summary: npu0 is quarantined or stuck; see drover crashes.}
      - {eval_time: 10m, alertname: DroverRequestsFail}
      - eval_time: 25m
        alertname: DroverRequestsFail
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations: {summary: Over 5% of the requests to m fail.}
