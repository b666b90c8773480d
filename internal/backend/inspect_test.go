package backend

import (
	"net/http"
	"testing"

	"github.com/postern/postern/config"
)

func TestAHeaderSpelledWithAnUnderscoreIsAmbiguous(t *testing.T) {
	user := config.Selector{{Source: config.Header, Name: "X-User"}}
	for other, ambiguous := range map[string]bool{"X_user": true, "X-Used": false} {
		m := &Message{Header: http.Header{"X-User": {"u1"}, other: {"u2"}}}
		if err := m.CheckFields(user); (err != nil) != ambiguous {
			t.Errorf("beside %s: got %v", other, err)
		}
	}
}
