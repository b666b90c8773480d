# Dendrite, the Matrix homeserver. It stores a transaction twice after a restart, or when two copies
# arrive together, so Postern never relies on it to deduplicate.
preset: synapse
routes:
  - name: send
    where: {} # it has no delayed events, and sends them at once
    backend_dedupe: false
    # Only /sync shows a transaction id. A send that was cut short can appear minutes later, so absence proves nothing.
    # It ignores the filter's rooms and reads all of the sender's, so the filter also names the sender.
    lookup:
      request: 'GET /_matrix/client/v3/sync?timeout=0&set_presence=offline&filter={"room":{"rooms":[{room|json}],"timeline":{"limit":100,"senders":[{user|json}]},"state":{"types":[]}}}'
      items: json:rooms.join.{room}.timeline.events
      order: oldest_first
      event_id: json:event_id
      sender: json:sender
      key: json:unsigned.transaction_id
  - name: redact
    backend_dedupe: false
    when_unsure: resend # history shows no id for a redaction, and a second one changes nothing
