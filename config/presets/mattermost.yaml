# Mattermost, API v4.
upstream:
  # Without its database the server passes a plain ping, and gives 401 to every session that it has not cached.
  probe: GET /api/v4/system/ping?get_server_status=true
identity:
  credentials: [cookie:MMAUTHTOKEN, header:Authorization, query:access_token]
  request: GET /api/v4/users/me
  user: json:id
  logout: POST /api/v4/users/logout
delivery:
  wait: 25s # the mobile app hangs up after 30s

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
  request: GET /api/v4/users?in_channel={room}&per_page=200 # the channel's own list has no order, so its pages can skip a member
  users: json:#.id
  paging: {page: query:page, first: 0, size: 200}
inbox:
  expand:
    request: GET /api/v4/posts/{event_id}
