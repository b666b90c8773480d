# How Postern is told about the demo's backend. The demo adds the addresses and data_dir.
identity:
  credentials: [header:Authorization]
  request: GET /api/me
  user: json:id
routes:
  - name: post
    match: POST /api/rooms/{room}/messages
    room: path:room
    event_id: json:id
    # This backend stores every repeat. When a reply is lost, Postern looks in the history.
    lookup:
      request: GET /api/rooms/{room}/messages
      items: json:messages
      event_id: json:id
      sender: json:user
      key: json:key
recipients:
  request: GET /api/rooms/{room}/members
  users: json:members.#.id
inbox:
  expand:
    request: GET /api/rooms/{room}/messages/{event_id}
delivery:
  backoff: 200ms to 1s # shorter than the default, because somebody is watching
