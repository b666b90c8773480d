preset: ${POSTERN_PRESET}
upstream:
  url: ${POSTERN_UPSTREAM}
listen: :8080
admin:
  listen: :8081
  trace_url: http://localhost:16686/trace/{trace_id}
secrets: ["${POSTERN_SECRET}"]
valkey:
  url: valkey://valkey:6379
  password: ${VALKEY_PASSWORD}
