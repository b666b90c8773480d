package demo

import (
	"fmt"
	"io"
)

const tour = `Postern is running in front of a small chat backend that can be made to fail.

  Chat:     %[1]s
  Console:  %[3]s

Or try it from another terminal.

1. Post a message. The reply is the backend's own.

  curl -i %[2]s -H 'Idempotency-Key: 1' -d '{"text":"Divert to LIS"}'

2. Stop the backend. Postern takes the next post and gives a receipt, and the same one for a repeat.

  curl -X PUT %[1]s/demo/switches/stopped
  curl %[2]s -H 'Idempotency-Key: 2' -H 'Prefer: respond-async' -d '{"text":"Cancel that"}'
  curl %[2]s -H 'Idempotency-Key: 2' -H 'Prefer: respond-async' -d '{"text":"Cancel that"}'

3. Start it again. A new post waits its turn, and the history (newest first) has each message once.

  curl -X DELETE %[1]s/demo/switches/stopped
  curl %[2]s -H 'Idempotency-Key: 3' -d '{"text":"Continue to MAD"}'
  curl %[2]s

4. The captain was offline all along, and finds them in the inbox.

  curl '%[1]s/_postern/v1/inbox?expand=true' -H 'Authorization: Bearer tok-captain'

Ctrl-C stops the demo and deletes its data.
`

// PrintTour says where the demo is, and gives curl lines that show a post, an outage and the recovery.
func (d *Demo) PrintTour(w io.Writer) {
	messages := d.URL() + "/api/rooms/" + room + "/messages -H 'Authorization: Bearer tok-dispatch'"
	fmt.Fprintf(w, tour, d.URL(), messages, d.console)
}
