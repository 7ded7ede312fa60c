# First: kubectl create secret generic drover-keys --from-file=keys
# A background request is in one pod's journal. Use them only with one replica, or address that pod.
apiVersion: v1
kind: ConfigMap
metadata: {name: drover}
data:
  drover.toml: |
    grpc = "0.0.0.0:50051"
    http = "0.0.0.0:8080"
    keys_file = "/run/drover-keys/keys"
    store = "/var/lib/drover"

    [supervision]
    shutdown_delay = "5s"

    [[model]]
    source = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: drover}
spec:
  replicas: 2
  serviceName: drover
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: drover}
  template:
    metadata:
      labels: {app: drover}
    spec:
      # More than shutdown_delay and drain_timeout together.
      terminationGracePeriodSeconds: 90
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: drover
          image: drover  # Build this image from the Containerfile beside this file.
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 50051}
          # /livez succeeds even while models download, so no startup probe is needed.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 2
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/drover}
            - {name: keys, mountPath: /run/drover-keys}
            - {name: store, mountPath: /var/lib/drover}
      volumes:
        - name: config
          configMap: {name: drover}
        - name: keys
          secret: {secretName: drover-keys}
  volumeClaimTemplates:
    - metadata: {name: store}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata: {name: drover}
spec:
  selector: {app: drover}
  ports:
    - {name: http, port: 8080}
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
