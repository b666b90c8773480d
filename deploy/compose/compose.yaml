# Postern with Valkey, Jaeger, Prometheus and Grafana. docs/operations.md says what to put in .env.
# Every port is published on loopback only.
name: postern

services:
  postern:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    stop_grace_period: 150s
    read_only: true
    cap_drop: [ALL]
    environment:
      POSTERN_PRESET: ${POSTERN_PRESET:?name the backend's preset, as in synapse}
      POSTERN_UPSTREAM: ${POSTERN_UPSTREAM:?give the backend's URL, as in http://host.docker.internal:8008}
      POSTERN_SECRET: ${POSTERN_SECRET:?make one with openssl rand -hex 32}
      VALKEY_PASSWORD: ${VALKEY_PASSWORD:?make one with openssl rand -hex 32}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    volumes: ["./postern.yaml:/etc/postern/postern.yaml:ro"]
    networks: [default, store]
    depends_on: [valkey] # so that it stops last

  valkey:
    image: valkey/valkey:9.1
    restart: unless-stopped
    command: [valkey-server, /etc/valkey.conf, --bind, 0.0.0.0, --dir, /data, --requirepass, "${VALKEY_PASSWORD}"]
    volumes: ["../valkey.conf:/etc/valkey.conf:ro", "valkey:/data"]
    networks: [store]

  jaeger: # keeps traces in memory
    image: jaegertracing/jaeger:2.11.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana's admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/postern.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/postern.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/postern.yaml:ro
      - ../grafana:/etc/dashboards:ro

networks:
  store: {internal: true}

volumes:
  valkey:
  prometheus:
