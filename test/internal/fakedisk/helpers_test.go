package fakedisk_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func openOn(t *testing.T, engine storage.Engine) *storage.DB {
	t.Helper()
	db, err := storage.Open(storage.Config{Engine: engine})
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// simulated runs a test of a DB on a fake disk, on fake time.
func simulated(t *testing.T, test func(t *testing.T, disk *fakedisk.Disk, db *storage.DB)) {
	synctest.Test(t, func(t *testing.T) {
		disk := fakedisk.New()
		test(t, disk, openOn(t, disk.Open()))
	})
}

// setting takes keys and values in turn.
func setting(pairs ...string) *storage.Batch {
	var b storage.Batch
	for i := 0; i < len(pairs); i += 2 {
		b.Set([]byte(pairs[i]), []byte(pairs[i+1]))
	}
	return &b
}

func submit(t *testing.T, db *storage.DB, b *storage.Batch) *storage.Commit {
	t.Helper()
	commit, err := db.Submit(b)
	must(t, err)
	return commit
}

// pending reports whether the commit is still open when nothing else can run.
func pending(c *storage.Commit) bool {
	synctest.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return errors.Is(c.Wait(ctx), context.Canceled)
}
