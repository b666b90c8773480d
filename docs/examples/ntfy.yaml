# ntfy. A topic is a room. It has no keys of its own and no member lists.
upstream:
  url: http://127.0.0.1:2586
  probe: GET /v1/health
identity:
  credentials: [header:Authorization, query:auth]
routes:
  - name: publish
    match: ["POST /{topic}", "PUT /{topic}"]
    room: path:topic
    event_id: json:id
    when_unsure: resend # an alert that comes twice is better than none
  - name: publish-json
    match: [POST /, PUT /]
    room: json:topic
    event_id: json:id
    when_unsure: resend
