# Synapse, the Matrix homeserver.
upstream:
  probe: GET /_matrix/client/versions
origins: "*" # as the Matrix specification requires
identity:
  # The last three let an application service act as one of its users.
  credentials: [header:Authorization, query:access_token, query:user_id, query:device_id, query:org.matrix.msc3202.device_id]
  request: GET /_matrix/client/v3/account/whoami
  user: json:user_id
  device: json:device_id
  logout:
    - POST /_matrix/client/{version}/logout
    - POST /_matrix/client/{version}/logout/all
    - POST /_matrix/client/api/v1/logout
    - POST /_matrix/client/api/v1/logout/all
delivery:
  wait: 25s # clients try only a few times, so each try should last; matrix-rust-sdk hangs up after 30s

x-event: &event
  room: path:room
  key: path:txn
  key_reuse: replay
  event_id: json:event_id
  retry_delay: {from: json:retry_after_ms, unit: ms}
  # The database remembers a transaction by its device. Without one, only memory does.
  backend_dedupe: {key: path:txn, window: 24h, needs_device: true}
  # Clients take a 202 for success. A 503 makes them send the same transaction again.
  pending: {status: 503, body: '{"errcode":"M_UNKNOWN","error":"The message is queued. Send it again to learn the result."}'}
  delivered: {body: '{"event_id":"{event_id}"}'}
  errors:
    413: {body: '{"errcode":"M_TOO_LARGE","error":"{detail}"}'}
    429: {body: '{"errcode":"M_LIMIT_EXCEEDED","error":"{detail}","retry_after_ms":{retry_after_ms}}'}
    default: {body: '{"errcode":"M_UNKNOWN","error":"{detail}"}'}

routes:
  - name: send # edits, reactions and encrypted messages too
    <<: *event
    match:
      - PUT /_matrix/client/{version}/rooms/{room}/send/{type}/{txn}
      - PUT /_matrix/client/api/v1/rooms/{room}/send/{type}/{txn}
      - POST /_matrix/client/{version}/rooms/{room}/send/{type}
      - POST /_matrix/client/api/v1/rooms/{room}/send/{type}
    where: {query:org.matrix.msc4140.delay: ^$} # a delayed event is not sent yet
  - name: redact
    <<: *event
    match:
      - PUT /_matrix/client/{version}/rooms/{room}/redact/{event}/{txn}
      - PUT /_matrix/client/api/v1/rooms/{room}/redact/{event}/{txn}
      - POST /_matrix/client/{version}/rooms/{room}/redact/{event}
      - POST /_matrix/client/api/v1/rooms/{room}/redact/{event}
recipients:
  request: GET /_matrix/client/v3/rooms/{room}/joined_members
  users: json:joined.@keys
inbox:
  expand:
    request: GET /_matrix/client/v3/rooms/{room}/event/{event_id}
