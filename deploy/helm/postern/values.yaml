# Required: an image built from deploy/Dockerfile, with its tag.
image: ""
imagePullSecrets: []

replicas: 2

# A Secret that you create. Each key becomes a variable that config can use as ${NAME}.
existingSecret: postern

# postern.yaml. Required: upstream.url, valkey.url, and a preset or routes. A change rolls the pods.
config:
  listen: :8080
  admin:
    listen: :8081
  shutdown_delay: 5s # for the pod to leave every load balancer
  log: {format: json}
  secrets: ["${POSTERN_SECRET}"]
  upstream: {}
  valkey: {}

# More variables, such as OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
env: {}

# A drain ends sooner unless the backend hangs. docs/operations.md gives the bound.
terminationGracePeriodSeconds: 150

service:
  type: ClusterIP
  port: 80

# For the Prometheus Operator. The job is named postern, as the alerts expect.
podMonitor:
  enabled: false
  labels: {}

resources:
  requests: {cpu: 250m, memory: 256Mi}

# For certificates.
volumes: []
volumeMounts: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
