package store

import (
	"cmp"
	"os"
	"strings"
	"testing"
)

func TestRootMayNotRunValkeyInAnotherUsersFolder(t *testing.T) {
	t.Parallel()
	dir, owner := t.TempDir(), cmp.Or(os.Geteuid(), 65534)
	if err := os.Chown(dir, owner, -1); err != nil {
		t.Fatal(err)
	}
	if err := keepOwner(dir, owner); err != nil {
		t.Errorf("its owner got %v", err)
	}
	if err := keepOwner(dir, 0); err == nil || !strings.Contains(err.Error(), "run this as that user") {
		t.Errorf("root got %v", err)
	}
}
