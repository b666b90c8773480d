# A PHP chat: form posts, a session cookie, a CSRF field that changes, and failures that are 200s.
upstream:
  url: http://127.0.0.1:9000
identity:
  credentials: cookie:PHPSESSID
  request: GET /chat.php?action=whoami # without a session: {"ok":false}, or a redirect to the login page
  user: json:user.id
  logout: GET /logout.php
routes:
  - name: send
    match: POST /chat.php?action=send
    room: form:room
    key: [form:nonce, header:Idempotency-Key]
    csrf: form:csrf_token # a repeat may bring a new one, and is still the same post
    success:
      - {status: 200, where: {json:ok: true}} # from a script
      - {status: 302, where: {header:Location: ^/room\.php}} # from a plain form
    not_taken:
      - {status: [429, 503]}
      - {where: {json:error: ^slow down$}}
    unsure: {status: 200, where: {json:ok: ^$}} # an error page, which may have come after the INSERT
    event_id: json:id
    when_unsure: report
    # The page knows only {"ok":…}, so it is told to try again in those words.
    pending: {status: 503, body: '{"ok":false,"error":"still sending: try again"}'}
    errors:
      default: {body: '{"ok":false,"error":"{detail}"}'}
recipients:
  request: GET /chat.php?action=who&room={room}
  users: json:users.#.id
