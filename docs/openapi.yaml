openapi: 3.1.0
info:
  title: Postern's client API
  version: "1"
  description: >-
    Posts go to the backend's own routes, and so are not listed here; Postern's replies to them use the Receipt and
    Problem schemas. Every call takes the backend's own credentials, whatever form they have. See http-api.md.
servers:
  - url: http://127.0.0.1:8080
paths:
  /_postern/v1/messages/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getReceipt
      summary: Read the receipt of one of the caller's posts
      responses:
        "200": {$ref: "#/components/responses/Receipt"}
        "404": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: withdraw
      summary: Withdraw a post that is neither in flight nor unsure
      responses:
        "200": {$ref: "#/components/responses/Receipt"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Refusal"}
  /_postern/v1/messages/{id}/retry:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: retry
      summary: Queue a failed or unknown post again
      description: An unknown post may then appear twice.
      responses:
        "202": {$ref: "#/components/responses/Receipt"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Refusal"}
  /_postern/v1/inbox:
    get:
      operationId: readInbox
      summary: Read one page of the caller's inbox
      parameters:
        - {name: after, in: query, schema: {$ref: "#/components/schemas/Cursor"}, description: Start after this cursor.}
        - {name: device, in: query, schema: {$ref: "#/components/schemas/Device"}, description: "Without after, start at this device's last acknowledgement."}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, default: 100}, description: "A page has at most 1000 rows, or 100 with expand."}
        - {name: wait, in: query, schema: {type: number, minimum: 0, default: 0}, description: "Seconds, up to 60, to wait for a row."}
        - {name: expand, in: query, schema: {type: boolean, default: false}, description: Fetch each message from the backend as the caller.}
      responses:
        "200":
          description: The page.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Page"}}
        "400": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Refusal"}
  /_postern/v1/inbox/ack:
    post:
      operationId: acknowledge
      summary: Record that a device has applied every row up to a cursor
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [device, cursor]
              properties:
                device: {$ref: "#/components/schemas/Device"}
                cursor: {$ref: "#/components/schemas/Cursor"}
      responses:
        "204": {description: "Recorded, or the device was further on already."}
        "400": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Refusal"}
  /_postern/v1/live:
    get:
      operationId: openSocket
      summary: Open a WebSocket of hints
      parameters:
        - {name: ticket, in: query, schema: {type: string}, description: In place of credentials.}
      responses:
        "101": {description: "Each message is a Hint: one once subscribed, then on change and with each heartbeat."}
        "426": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Refusal"}
  /_postern/v1/live/ticket:
    post:
      operationId: getTicket
      summary: Get a ticket that opens one socket within 30 seconds
      responses:
        "200":
          description: The ticket.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Ticket"}}
        default: {$ref: "#/components/responses/Refusal"}
  /_postern/client.js:
    get:
      operationId: getClient
      summary: The browser client, as an ES module
      responses:
        "200":
          description: It needs no credentials.
          content:
            text/javascript: {}
components:
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}, description: A post's Postern-Message-Id.}
  responses:
    Receipt:
      description: The post as it now stands.
      headers:
        Postern-Message-Id: {schema: {type: string}}
        Postern-State: {schema: {$ref: "#/components/schemas/State"}}
      content:
        application/json: {schema: {$ref: "#/components/schemas/Receipt"}}
    Problem:
      description: The code names the cause.
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    Refusal:
      description: The caller is not let in, or should try again after Retry-After.
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
  schemas:
    Cursor: {type: string, description: Opaque. Pass it exactly as Postern gave it.}
    Device: {type: string, minLength: 1, maxLength: 128}
    State: {type: string, enum: [queued, sending, delivered, failed, unknown]}
    Reason: {type: string, enum: [refused, unauthorized, expired, withdrawn, discarded, unconfirmed]}
    Receipt:
      type: object
      required: [id, room, key, state, attempts, accepted_at]
      properties:
        id: {type: string}
        room: {type: string}
        key: {type: string, description: Empty if the post had none.}
        state: {$ref: "#/components/schemas/State"}
        attempts: {type: integer, description: Those that may have reached the backend.}
        accepted_at: {type: string, format: date-time}
        event_id: {type: string}
        reason: {$ref: "#/components/schemas/Reason"}
    Problem:
      type: object
      description: An RFC 9457 problem. If it concerns a stored post, it also has the fields of that post's Receipt.
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code: {type: string, description: http-api.md lists the codes.}
        detail: {type: string}
        id: {type: string}
        room: {type: string}
        key: {type: string}
        state: {$ref: "#/components/schemas/State"}
        attempts: {type: integer}
        accepted_at: {type: string, format: date-time}
        event_id: {type: string}
        reason: {$ref: "#/components/schemas/Reason"}
    Page:
      type: object
      required: [rows, cursor, more, reset]
      properties:
        rows: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Row"}}
        cursor: {$ref: "#/components/schemas/Cursor"}
        more: {type: boolean}
        reset: {type: boolean, description: Rows after the reader's place may be gone. The page starts at the oldest that is kept.}
    Row:
      type: object
      required: [cursor, type, room, sender, at]
      properties:
        cursor: {$ref: "#/components/schemas/Cursor"}
        type: {type: string, enum: [message, message.failed, message.unknown]}
        room: {type: string}
        event_id: {type: string}
        sender: {type: string}
        at: {type: string, format: date-time}
        preview: {type: string, description: The operator's fixed phrase.}
        id: {type: string, description: In the sender's own row.}
        key: {type: string, description: In the sender's own row.}
        reason: {$ref: "#/components/schemas/Reason"}
        message: {description: "With expand, the message as the backend shows it to this reader."}
        message_status: {type: integer, description: "With expand, the status with which the backend would not show it."}
    Ticket:
      type: object
      required: [ticket, heartbeat_ms]
      properties:
        ticket: {type: string}
        heartbeat_ms: {type: integer, description: The time between heartbeats.}
    Hint:
      type: object
      required: [type, cursor]
      properties:
        type: {type: string, const: inbox.updated}
        cursor: {$ref: "#/components/schemas/Cursor"}
