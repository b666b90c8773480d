# A Java message board: a post is a multipart form, which may hold a file.
upstream:
  url: http://127.0.0.1:9000/board # the application's base path
identity:
  credentials: header:Authorization
routes:
  - name: post
    match: POST /threads/reply.do
    room: form:thread
    key: form:form_id # a browser picks a new boundary for each repeat, which makes no difference
    success: {status: 303}
    event_id: header:X-Post-Id
    when_unsure: report
limits:
  body: 10MB
  sender_bytes: 50MB
