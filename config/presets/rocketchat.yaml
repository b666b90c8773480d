# Rocket.Chat 7.3 or later.
upstream:
  probe: GET /api/info
identity:
  credentials: [header:X-User-Id, header:X-Auth-Token, header:Authorization, query:access_token] # the last two for OAuth
  request: GET /api/v1/me
  user: json:_id
  ttl: 5m # by default each address may call each endpoint ten times a minute
  logout: [POST /api/v1/logout, GET /api/v1/logout]
delivery:
  # What a user types again after an error has a new id.
  # So a caller waits long, and a post is withdrawn as soon as its sender is shown an error.
  wait: 50s
  linger: 1s

x-errors: &errors
  pending: {status: 503, body: '{"success":false,"error":"The server cannot take the message now.","errorType":"postern-queued"}'}
  errors:
    default: {body: '{"success":false,"error":"{detail}","errorType":"postern-{code}"}'}

x-rest: &rest
  <<: *errors
  event_id: json:message._id
  reply_room: json:message.rid # in a thread, the parent's room wins
  retry_delay: {from: header:X-RateLimit-Reset, unit: unix_ms}
  # An unexpected exception is a 400 too. A refusal has a code, or a sentence with a full stop.
  unsure: {status: 400, where: {json:errorType: ^$, json:error: '\s.*[^.]$'}}

x-lookup: &lookup
  request: GET /api/v1/chat.getMessage?msgId={key}
  items: json:message
  event_id: json:_id
  sender: json:u._id
  key: json:_id

routes:
  - name: send
    <<: *rest
    match: POST /api/v1/chat.sendMessage
    room: json:message.rid
    key: [json:message._id, header:Idempotency-Key]
    key_reuse: replay
    strip: json:message.ts # one that is a minute old is refused
    # The id is the database's key, so a repeat stores nothing. It gets an exception, and the lookup tells what that meant.
    backend_dedupe: {key: json:message._id, window: 24h}
    lookup: *lookup
    delivered: {body: '{"success":true,"message":{"_id":"{event_id}","rid":"{room}"}}'}
  - name: method # how the web client sends: a Meteor call, as JSON inside a JSON string
    <<: *errors
    match: POST /api/v1/method.call/sendMessage
    room: json:message.@fromstr.params.0.rid
    key: json:message.@fromstr.params.0._id
    key_reuse: replay
    event_id: json:message.@fromstr.result._id
    reply_room: json:message.@fromstr.result.rid
    # Most refusals, and a repeat, get a reply with neither a result nor an error.
    success: {where: {json:message.@fromstr.result._id: .}}
    not_taken:
      - status: [408, 425, 429, 503]
      - where: {json:message.@fromstr.error.error: ^too-many-requests$}
    unsure: {where: {json:message.@fromstr.error.error: ^500$}}
    retry_delay: {from: json:message.@fromstr.error.details.timeToReset, unit: ms}
    backend_dedupe: {key: json:message.@fromstr.params.0._id, window: 24h}
    lookup: *lookup
    delivered: {body: &quiet '{"success":true,"message":"{\"msg\":\"result\"}"}'}
    # This client shows its user no HTTP error, and leaves the message as pending. So it must stay queued.
    pending: {status: 202, body: *quiet}
  - name: post
    <<: *rest
    match: POST /api/v1/chat.postMessage
    room: [json:roomId, json:channel, form:roomId, form:channel]
    when_unsure: report
  - name: edit
    <<: *rest
    match: POST /api/v1/chat.update
    room: [json:roomId, form:roomId]
    when_unsure: resend # the same edit twice leaves the same text
  - name: delete
    <<: *rest
    match: POST /api/v1/chat.delete
    room: [json:roomId, form:roomId]
    event_id: json:_id
    when_unsure: resend
recipients:
  request: GET /api/v1/rooms.membersOrderedByRole?roomId={room}&count=100
  otherwise: GET /api/v1/im.members?roomId={room}&count=100 # direct messages
  users: json:members.#._id
  paging: {offset: query:offset}
  cache_ttl: 30s # for the same reason as identity.ttl
inbox:
  expand:
    request: GET /api/v1/chat.getMessage?msgId={event_id}
    message: json:message
