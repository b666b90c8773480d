# Mattermost, API v4.
upstream:
  probe: GET /api/v4/system/ping
identity:
  credentials: [cookie:MMAUTHTOKEN, header:Authorization, query:access_token]
  request: GET /api/v4/users/me
  user: json:id
  logout: POST /api/v4/users/logout
delivery:
  wait: 50s # clients do not retry by themselves, and set no timeout; most load balancers allow 60s

x-post: &post
  room: json:channel_id
  csrf: header:X-CSRF-Token
  event_id: json:id
  reply_room: json:channel_id
  # Clients take a 202 for the post itself. They read the status from the body.
  pending: {status: 503, body: '{"id":"postern.queued","message":"The message is queued. Send it again to learn the result.","status_code":503}'}
  errors:
    default: {body: '{"id":"postern.{code}","message":"{detail}","status_code":{status}}'}

routes:
  - name: post
    <<: *post
    match: POST /api/v4/posts
    key: [json:pending_post_id, header:Idempotency-Key]
    key_reuse: replay # a retry has new timestamps
    # The server remembers pending_post_id for 30 seconds, in memory, and history does not show it. It does show props.
    lookup:
      request: GET /api/v4/channels/{room}/posts?per_page=200
      items: json:posts.@values
      order: any
      event_id: json:id
      sender: json:user_id
      marker: json:props.postern_id
      key: json:props.postern_id
    delivered: {status: 201, body: '{"id":"{event_id}","channel_id":"{room}","pending_post_id":"{key}","update_at":0,"message":"","props":{}}'}
  - name: edit
    <<: *post
    match: PUT /api/v4/posts/{post}
    where: {json:channel_id: .} # patches, deletions and reactions name no channel, and pass through
    when_unsure: resend # the same edit twice leaves the same text
recipients:
  request: GET /api/v4/channels/{room}/members?per_page=200
  users: json:#.user_id
  paging: {page: query:page, first: 0, size: 200}
inbox:
  expand:
    request: GET /api/v4/posts/{event_id}
