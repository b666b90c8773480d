package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/postern/postern/internal/e2e"
	"github.com/postern/postern/internal/testbed"
)

// leastRights are the ACL rules that the manual gives for Postern's user.
func leastRights(t *testing.T) string {
	rules, _ := e2e.ManualRights(t)
	return rules
}

// secured is the valkey section for a Store with TLS and ACLs.
func secured(store *testbed.Store) string {
	return fmt.Sprintf("url: %q, tls: {ca: %q}, sentinel: {username: %s, password: %s}",
		store.URL, store.CAFile, testbed.User, testbed.Password)
}

// onEachFailoverTopology runs test on Sentinel and on Cluster, both with TLS and ACLs.
func onEachFailoverTopology(t *testing.T, test func(*site, *testbed.Store)) {
	for _, topology := range []testbed.Topology{testbed.Sentinel, testbed.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			store := testbed.ValkeyWith(t, testbed.ValkeyOptions{Topology: topology, TLS: true, ACL: leastRights(t)})
			test(startSite(t, secured(store)), store)
		})
	}
}

func (s *site) groups(store *testbed.Store) []testbed.Group {
	s.Helper()
	groups, err := store.Groups(s.Context())
	s.must(err)
	return groups
}

// expectRefusedEverywhere checks that a post and its repeat both get 503. The
// repeat matters: it finds the first on the primary, and has nothing to write.
func (s *site) expectRefusedEverywhere(text string) {
	var all sync.WaitGroup
	for _, room := range siteRooms {
		all.Go(func() {
			for _, try := range []string{"a post", "its repeat"} {
				if status, body := s.try(room, text); status != http.StatusServiceUnavailable {
					s.Errorf("%s in %s, which too few replicas have, got %d %s", try, room, status, body.Raw)
				}
			}
		})
	}
	all.Wait()
}

func TestABacklogAndASocketOutliveEveryValkeyPrimary(t *testing.T) {
	t.Parallel()
	onEachFailoverTopology(t, func(s *site, store *testbed.Store) {
		awaitHint := s.listen()
		s.postEverywhere("before")
		s.expectEverywhere("before")
		s.chat.Stop()
		s.postEverywhere("queued")

		for _, g := range s.groups(store) {
			g.Primary.Kill()
			_, err := g.Successor(s.Context())
			s.must(err)
			s.must(store.Start(s.Context()))
		}

		s.must(s.chat.Start())
		s.postEverywhere("before") // a repeat: the new primaries must know its key
		s.postEverywhere("after")
		s.expectEverywhere("before", "queued", "after")
		awaitHint()
	})
}

func TestFailoverWithReplicationCutLosesNothingThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	onEachFailoverTopology(t, func(s *site, store *testbed.Store) {
		s.postEverywhere("before")
		s.expectEverywhere("before")

		groups := s.groups(store)
		for _, g := range groups {
			s.must(g.Replicas[0].CutReplication(s.Context()))
		}
		s.expectRefusedEverywhere("cut off")
		for _, g := range groups {
			_, err := store.Failover(s.Context(), g)
			s.must(err)
			s.must(g.Replicas[0].MendReplication(s.Context()))
		}

		// Had the old primaries' copy been forwarded, this would double it.
		s.postEverywhere("cut off")
		s.postEverywhere("after")
		s.expectEverywhere("before", "cut off", "after")
	})
}

// A primary goes on counting a frozen replica as connected.
func TestAPostWaitsForEveryConnectedValkeyReplica(t *testing.T) {
	t.Parallel()
	store := testbed.ValkeyWith(t, testbed.ValkeyOptions{Topology: testbed.Sentinel, Replicas: 2})
	s := startSite(t, fmt.Sprintf("url: %q", store.URL))
	s.postEverywhere("before")
	s.expectEverywhere("before")

	laggard := s.groups(store)[0].Replicas[1]
	laggard.Freeze()
	s.expectRefusedEverywhere("behind")

	laggard.Kill() // the other one is enough for the default min_replicas
	s.postEverywhere("after")
	for _, room := range siteRooms {
		s.await(func() error {
			if got := s.chat.Texts(room); got[len(got)-1] != "after" {
				return fmt.Errorf("%s holds only %q", room, got)
			}
			return nil
		})
	}
}

// Without that write, WAIT would confirm a repeat that found its post on the primary alone.
func TestNothingIsConfirmedIfTheWriteThatWAITFollowsFails(t *testing.T) {
	t.Parallel()
	valkey := testbed.ValkeyWith(t, testbed.ValkeyOptions{Replicas: 1})
	s := startSite(t, fmt.Sprintf("url: %q, min_replicas: 1", valkey.URL))
	s.postEverywhere("before")
	s.expectEverywhere("before")
	s.must(valkey.Nodes[0].Run(t.Context(), "ACL", "SETUSER", "default", "-incr"))
	s.expectRefusedEverywhere("before")
	s.must(valkey.Nodes[0].Run(t.Context(), "ACL", "SETUSER", "default", "+incr"))
}

func TestMinReplicasSaysHowManyValkeyReplicasMayBeMissing(t *testing.T) {
	t.Parallel()
	for minReplicas, want := range []int{http.StatusAccepted, http.StatusAccepted, http.StatusServiceUnavailable} {
		t.Run(fmt.Sprint(minReplicas, " with one of two left"), func(t *testing.T) {
			t.Parallel()
			store := testbed.ValkeyWith(t, testbed.ValkeyOptions{Replicas: 2})
			s := startSite(t, fmt.Sprintf("url: %q, min_replicas: %d", store.URL, minReplicas))
			s.postEverywhere("before")
			s.expectEverywhere("before")

			store.Nodes[2].Kill()
			if want == http.StatusServiceUnavailable {
				s.expectRefusedEverywhere("refused")
				return
			}
			s.postEverywhere("after")
			s.expectEverywhere("before", "after")
		})
	}
}

func TestPostsRowsAndHintsFollowTheirSlots(t *testing.T) {
	t.Parallel()
	store := testbed.ValkeyWith(t, testbed.ValkeyOptions{Topology: testbed.Cluster, TLS: true, ACL: leastRights(t)})
	s := startSite(t, secured(store))
	awaitHint := s.listen()
	s.postEverywhere("before")
	s.expectEverywhere("before")
	s.chat.Stop()
	s.postEverywhere("queued")

	// Move every slot that holds a key to the next primary, with a post to each room in the midst of one move.
	groups := s.groups(store)
	var moves []func(midway func())
	for i, g := range groups {
		slots, err := g.Primary.BusySlots(s.Context())
		s.must(err)
		for _, slot := range slots {
			moves = append(moves, func(midway func()) {
				s.must(store.MigrateSlot(s.Context(), slot, g.Primary, groups[(i+1)%len(groups)].Primary, midway))
			})
		}
	}
	var posting sync.WaitGroup
	for _, move := range moves {
		move(func() {
			for _, room := range siteRooms {
				posting.Go(func() { s.try(room, "midway") })
			}
		})
	}
	posting.Wait()

	s.postEverywhere("midway")
	s.must(s.chat.Start())
	s.postEverywhere("after")
	s.expectEverywhere("before", "queued", "midway", "after")
	awaitHint()
}

func TestStartUpSaysWhyValkeyTurnedItAway(t *testing.T) {
	t.Parallel()
	store := testbed.ValkeyWith(t, testbed.ValkeyOptions{Topology: testbed.Sentinel, TLS: true, ACL: leastRights(t)})
	good := secured(store)
	for name, c := range map[string]struct{ valkey, want string }{
		"an untrusted certificate":  {strings.Replace(good, fmt.Sprintf("ca: %q", store.CAFile), "", 1), "certificate"},
		"a wrong password":          {strings.Replace(good, testbed.Password+"@", "hunter2@", 1), "WRONGPASS"},
		"a wrong Sentinel password": {strings.Replace(good, testbed.Password+"}", "hunter2}", 1), "WRONGPASS"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := idleSite(t, c.valkey)
			s.must(s.postern.Launch())
			s.await(func() error {
				if !strings.Contains(s.postern.Logs(), c.want) {
					return fmt.Errorf("the log does not mention %q", c.want)
				}
				return nil
			})
			if s.postern.Ready(t.Context()) == nil {
				t.Error("Postern says that it is ready")
			}
			if logs := s.postern.Logs(); strings.Contains(logs, "hunter2") || strings.Contains(logs, testbed.Password) {
				t.Error("the log shows a password")
			}
		})
	}
}
