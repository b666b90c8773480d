package store

import (
	"context"
	"time"

	"github.com/valkey-io/valkey-go"
)

// Topic is a kind of message between replicas. Messages may vanish, so each is only a short cut.
type Topic byte

// The topics.
const (
	TopicHint   Topic = iota // users have new rows
	TopicEnded               // a post that a caller waits for has ended
	TopicForget              // credentials need a new check
	topics
)

// Everyone addresses all the replicas.
const Everyone = "all"

func channel(replica string) string { return "postern:{bus}:" + replica }

// Handle sets the function that receives a topic. It must not block. Call Handle before Run.
func (s *Store) Handle(topic Topic, handler func(payload []byte)) { s.handlers[topic] = handler }

// Send publishes to one replica, or to Everyone, and reports whether any was listening.
func (s *Store) Send(ctx context.Context, replica string, topic Topic, payload []byte) (heard bool, err error) {
	reply, err := s.Do(ctx, "SPUBLISH", channel(replica), string([]byte{byte(topic)})+string(payload))
	return Int(reply) > 0, err
}

// listen holds this replica's one subscription. It has a client of its own, since a slow
// subscriber would hold up every command on a shared connection.
func (s *Store) listen(ctx context.Context) {
	for pause := time.Duration(0); Sleep(ctx, pause); pause = watchEvery / 4 {
		if s.usable.Load() == nil {
			continue
		}
		client, err := connect(s.options)
		if err == nil {
			subscribe := client.B().Ssubscribe().Channel(channel(s.Replica), channel(Everyone)).Build()
			err = client.Receive(ctx, subscribe, func(m valkey.PubSubMessage) {
				if m.Message != "" && Topic(m.Message[0]) < topics && s.handlers[m.Message[0]] != nil {
					s.handlers[m.Message[0]]([]byte(m.Message[1:]))
				}
			})
			client.Close()
		}
		s.log.Debug("subscription ended", "error", err)
	}
}
