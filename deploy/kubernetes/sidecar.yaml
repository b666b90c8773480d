# Postern in the pod of a backend that runs as one instance (Kubernetes 1.29 or later). It rides out
# the backend's crashes, but goes down with the pod. To queue through upgrades too, use the Helm chart.
#
#   kubectl create secret generic postern --from-literal=POSTERN_SECRET=$(openssl rand -hex 32) --from-literal=VALKEY_PASSWORD=…
apiVersion: v1
kind: ConfigMap
metadata:
  name: postern
data:
  postern.yaml: |
    preset: synapse
    upstream:
      url: http://127.0.0.1:8008
    listen: :8080
    admin:
      listen: :8081
    shutdown_delay: 5s
    log: {format: json}
    secrets: ["${POSTERN_SECRET}"]
    valkey:
      url: valkey://valkey:6379
      username: postern
      password: ${VALKEY_PASSWORD}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      terminationGracePeriodSeconds: 180 # Postern's drain, and then the backend's own
      enableServiceLinks: false
      initContainers:
        # The backend is the one declared as a sidecar, so that it is stopped only after Postern has drained.
        - name: backend
          image: registry.example.com/your-backend:1.0
          restartPolicy: Always
      containers:
        - name: postern
          image: registry.example.com/postern:0.1.0
          envFrom:
            - secretRef: {name: postern}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 8081}
          readinessProbe:
            httpGet: {path: "/readyz?exclude=valkey", port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: postern, mountPath: /etc/postern, readOnly: true}
      volumes:
        - name: postern
          configMap: {name: postern}
---
apiVersion: v1
kind: Service
metadata:
  name: chat
spec:
  selector: {app: chat}
  # A pod is not ready while its backend restarts, which is just when posts must still reach Postern.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 80, targetPort: http}
