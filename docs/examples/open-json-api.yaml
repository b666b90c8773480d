# A JSON API with no authentication: each post says who sent it. Its replies may be gzipped, which needs no setting.
# Anyone who can reach Postern can claim any name, and read that name's inbox, so keep it on a private network.
upstream:
  url: http://127.0.0.1:9000
identity:
  trusted: true
  user: [json:sender, header:X-User] # a call to the inbox has no body, so it uses the header
routes:
  - name: post
    match: POST /messages
    room: json:room_id
    key: json:client_id
    event_id: json:message.id
    # After a timeout or a 5xx, look for the post in the room's history.
    lookup:
      request: GET /messages?room_id={room}
      items: json:messages
      order: oldest_first
      event_id: json:id
      sender: json:sender
      key: json:client_id
recipients:
  users: json:delivered_to # in the reply to the post
