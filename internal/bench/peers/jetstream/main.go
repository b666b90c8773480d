// Jetstream is the ordered, deduplicating queue that a Go team would build on NATS JetStream in place
// of Postern. It authenticates nobody, encrypts nothing, remembers no replies, runs as one instance, and
// acknowledges without waiting. It answers 202 once JetStream has stored the post.
package main

import (
	"bytes"
	"context"
	"flag"
	"hash/maphash"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func main() {
	listen := flag.String("listen", "", "where to take posts")
	upstream := flag.String("upstream", "", "the URL of the backend")
	server := flag.String("nats", "", "the URL of the NATS server")
	flag.Parse()

	ctx := context.Background()
	js := must(jetstream.New(must(nats.Connect(*server))))
	stream := must(js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name: "posts", Subjects: []string{"posts.*"}, Storage: jetstream.FileStorage, Duplicates: time.Hour,
	}))
	consumer := must(stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: "forward", AckWait: 10 * time.Minute, MaxAckPending: 20000,
	}))

	// A room always hashes to the same lane, and a lane sends one post at a time.
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}
	lanes, seed := make([]chan jetstream.Msg, 256), maphash.MakeSeed()
	for i := range lanes {
		lanes[i] = make(chan jetstream.Msg, 20000)
		go func() {
			for m := range lanes[i] {
				forward(client, *upstream, m)
			}
		}()
	}
	must(consumer.Consume(func(m jetstream.Msg) {
		lanes[maphash.String(seed, m.Subject())%uint64(len(lanes))] <- m
	}))

	http.HandleFunc("POST /api/rooms/{room}/messages", func(w http.ResponseWriter, r *http.Request) {
		m := nats.NewMsg("posts." + r.PathValue("room"))
		m.Data, _ = io.ReadAll(r.Body)
		m.Header.Set("Authorization", r.Header.Get("Authorization"))
		if _, err := js.PublishMsg(r.Context(), m, jetstream.WithMsgID(r.Header.Get("Idempotency-Key"))); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusAccepted)
	})
	log.Fatal(http.ListenAndServe(*listen, nil))
}

func forward(client *http.Client, upstream string, m jetstream.Msg) {
	url := upstream + "/api/rooms/" + strings.TrimPrefix(m.Subject(), "posts.") + "/messages"
	for ; ; time.Sleep(time.Second) {
		req := must(http.NewRequest(http.MethodPost, url, bytes.NewReader(m.Data())))
		req.Header.Set("Authorization", m.Headers().Get("Authorization"))
		req.Header.Set("Idempotency-Key", m.Headers().Get(jetstream.MsgIDHeader))
		resp, err := client.Do(req)
		if err != nil {
			continue
		}
		io.Copy(io.Discard, resp.Body) //nolint:errcheck // drained only to reuse the connection
		resp.Body.Close()
		if resp.StatusCode < 500 {
			m.Ack() //nolint:errcheck // a lost ack is redelivered
			return
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
