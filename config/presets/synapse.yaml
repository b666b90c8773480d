# Synapse, the Matrix homeserver.
upstream:
  probe: GET /_matrix/client/versions
identity:
  credentials: [header:Authorization, query:access_token, query:user_id, query:device_id]
  request: GET /_matrix/client/v3/account/whoami
  user: json:user_id
  device: json:device_id
routes:
  - name: send
    match: PUT /_matrix/client/{version}/rooms/{room}/send/{type}/{txn}
    room: path:room
    key: path:txn
    key_reuse: replay
    event_id: json:event_id
    backend_dedupe: {key: path:txn, window: 24h}
recipients:
  request: GET /_matrix/client/v3/rooms/{room}/joined_members
  users: json:joined.@keys
