# helm install postern deploy/helm/postern --values deploy/helm/example.yaml
image: registry.example.com/postern:0.1.0
config:
  preset: synapse
  upstream:
    url: http://synapse:8008
  valkey:
    url: valkey://valkey:6379
    username: postern
    password: ${VALKEY_PASSWORD}
