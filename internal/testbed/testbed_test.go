package testbed_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAWriteSurvivesKillingTheServer(t *testing.T) {
	t.Parallel()
	store := testbed.Valkey(t)
	must(t, store.Nodes[0].Run(t.Context(), "SET", "k", "v"))
	store.Kill()
	if store.Nodes[0].Run(t.Context(), "PING") == nil {
		t.Fatal("a killed server answered")
	}
	must(t, store.Start(t.Context()))
	if got, err := store.Nodes[0].Text(t.Context(), "GET", "k"); got != "v" {
		t.Fatalf("got %q, %v", got, err)
	}
}

// The failover tests of Postern mean something only if these faults lose writes.
func TestFailoverWithReplicationCutLosesAnUnconfirmedWrite(t *testing.T) {
	t.Parallel()
	for _, topology := range []testbed.Topology{testbed.Sentinel, testbed.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			store := testbed.ValkeyWith(t, testbed.ValkeyOptions{Topology: topology, TLS: true, ACL: "~* &* +@all"})
			const key = "b" // in the first third of the slots
			must(t, store.Nodes[0].Run(ctx, "SET", key, "replicated"))
			groups, err := store.Groups(ctx)
			must(t, err)
			group := groups[0]

			must(t, group.Replicas[0].CutReplication(ctx))
			must(t, group.Primary.Run(ctx, "SET", key, "lost"))
			_, err = store.Failover(ctx, group)
			must(t, err)
			must(t, group.Replicas[0].MendReplication(ctx))
			must(t, store.Settle(ctx))

			client := store.Client(t)
			if got, err := client.Do(ctx, client.B().Get().Key(key).Build()).ToString(); got != "replicated" {
				t.Fatalf("got %q, %v", got, err)
			}
		})
	}
}

func TestAChildEndsWithAParentThatIsKilled(t *testing.T) {
	t.Parallel()
	if dir := os.Getenv("TESTBED_PARENT_DIR"); dir != "" {
		store, err := testbed.StartValkey(t.Context(), dir, testbed.ValkeyOptions{})
		must(t, err)
		store.Nodes[0].Freeze()
		fmt.Println("serving", store.Nodes[0].Addr)
		<-t.Context().Done()
	}

	dir := t.TempDir()
	var parent *testbed.Process
	var addr string
	parent, err := testbed.NewProcess(filepath.Join(dir, "log"),
		[]string{os.Args[0], "-test.run=^" + t.Name() + "$", "-test.timeout=2m"}, []string{"TESTBED_PARENT_DIR=" + dir},
		func(context.Context) error {
			_, err := fmt.Sscanf(parent.Logs(), "serving %s\n", &addr)
			return err
		})
	must(t, err)
	t.Cleanup(parent.Close)
	must(t, parent.Start(t.Context()))
	parent.Kill()
	must(t, testbed.Await(t.Context(), func(context.Context) error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return nil
		}
		return errors.Join(errors.New("the child still listens"), conn.Close())
	}))
}

func TestALinkCanLoseAReplyButNotItsRequest(t *testing.T) {
	t.Parallel()
	node := testbed.Valkey(t).Nodes[0]
	link := testbed.Relay(t, node.Addr)
	send := func(command string) *bufio.Reader {
		conn, err := net.Dial("tcp", link.Addr)
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = fmt.Fprintln(conn, command)
		return bufio.NewReader(conn)
	}

	link.Stall(testbed.ToClient)
	stalled := send("SET k v")
	must(t, testbed.Await(t.Context(), func(ctx context.Context) error { return node.Run(ctx, "GET", "k") }))
	link.Cut()
	for _, replies := range []*bufio.Reader{stalled, send("PING")} {
		if reply, err := replies.ReadString('\n'); err == nil {
			t.Fatalf("a cut link carried %q", reply)
		}
	}
	link.Heal()
	if reply, err := send("PING").ReadString('\n'); !strings.Contains(reply, "PONG") {
		t.Fatalf("a healed link gave %q, %v", reply, err)
	}
}
