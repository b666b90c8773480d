package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/testbed"
)

// SIGKILL leaves the kernel's cache intact, so it cannot tell a write from a
// sync. This test cuts the power instead: Postern's own Valkey runs on a slow
// disk that notes what has been synced, and a second Postern gets only what had
// been synced when the reply arrived.
func TestAReplyLeavesOnlyAfterValkeyHasSyncedThePost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		valkey, flags string
		receipt       int
	}{
		"by default":            {receipt: http.StatusOK},
		"but not without syncs": {"durability: none", "--appendfsync no", http.StatusNotFound}, // shows that the power cut is real
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path, journal := slowDiskValkey(t, c.flags)
			s := startSite(t, c.valkey, "PATH="+path)
			s.postEverywhere("before")
			s.chat.Stop() // so that no later write syncs the post in passing

			status, receipt := s.try(siteRooms[0], "last")
			synced, err := os.ReadFile(journal)
			s.must(err)
			if status != http.StatusAccepted {
				t.Fatalf("the post got %d %s", status, receipt.Raw)
			}
			s.postern.Kill()

			oldData := s.postern.DataDir
			s.postern = testbed.IdlePostern(t, fmt.Sprintf(siteConfig, s.chat.URL(), ""))
			s.copySynced(oldData, s.postern.DataDir, string(synced))
			s.must(s.chat.Start())
			s.must(s.postern.Start(t.Context()))
			if status, body := s.call("ann", http.MethodGet, "/_postern/v1/messages/"+receipt.Get("id").String(), "", ""); status != c.receipt {
				t.Fatalf("after the power cut, the receipt is %d %s, want %d", status, body.Raw, c.receipt)
			}
		})
	}
}

// slowDiskValkey returns a PATH whose valkey-server has testdata/slowdisk.c
// preloaded and takes flags, and the file in which it notes each sync.
func slowDiskValkey(t *testing.T, flags string) (path, journal string) {
	dir := t.TempDir()
	library, journal := filepath.Join(dir, "slowdisk.so"), filepath.Join(dir, "journal")
	cc := exec.Command("cc", "-shared", "-fPIC", fmt.Sprintf("-DJOURNAL=%q", journal), "-o", library, "testdata/slowdisk.c")
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	server, err := testbed.ValkeyBinary()
	if err != nil {
		t.Fatal(err)
	}
	launcher := fmt.Sprintf("#!/bin/sh\nLD_PRELOAD=%q exec %q \"$@\" %s\n", library, server, flags)
	if err := os.WriteFile(filepath.Join(dir, "valkey-server"), []byte(launcher), 0o700); err != nil {
		t.Fatal(err)
	}
	return dir + string(os.PathListSeparator) + os.Getenv("PATH"), journal
}

// copySynced copies Valkey's files between data_dirs, ending its log where the journal's last sync of it did.
func (s *site) copySynced(from, to, journal string) {
	const files = "valkey/appendonlydir"
	s.must(os.CopyFS(filepath.Join(to, files), os.DirFS(filepath.Join(from, files))))
	const log = "appendonly.aof.1.incr.aof"
	var size int64
	for line := range strings.Lines(journal) {
		if strings.HasSuffix(line, log+"\n") {
			_, err := fmt.Sscan(line, &size)
			s.must(err)
		}
	}
	s.must(os.Truncate(filepath.Join(to, files, log), size))
}
