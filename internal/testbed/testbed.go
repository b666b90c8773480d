// Package testbed runs real, private servers on loopback for the tests and the
// drill: Valkey in each topology, Postern itself, and a relay that spoils
// connections. No child outlives the process that started it.
//
// The Start functions return errors and leave closing to the caller. Tests use
// their short forms, which fail the test instead and clean up after it:
//
//	store := testbed.Valkey(t)
//	postern := testbed.Postern(t, "valkey: {url: "+store.URL+"}\n…")
package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// patience bounds every wait. It is reached only when something is broken, so
// it is long enough for a badly overloaded machine.
const patience = 90 * time.Second

// TB is the part of testing.TB that the short forms need.
type TB interface {
	Helper()
	Context() context.Context
	TempDir() string
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatal(args ...any)
}

// Await calls check until it returns nil. It gives up, with check's last error,
// when ctx ends or after a minute and a half.
func Await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check(ctx)
		if err == nil || errors.Is(err, ErrExited) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting (%w): %w", ctx.Err(), err)
		}
	}
}

// checkout is the nearest folder with a go.mod, from the working one upwards.
func checkout() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil; dir = filepath.Dir(dir) {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("not inside a checkout of Postern")
		}
	}
	return "", err
}
