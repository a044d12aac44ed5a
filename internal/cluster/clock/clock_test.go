package clock

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

func TestOperationsBeginInOrderAcrossRestartsAndDrainByTheirMark(t *testing.T) {
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	engine, err := storage.OpenBadger(storage.BadgerConfig{Dir: t.TempDir(), Small: true})
	ok(err)
	db, err := storage.Open(storage.Config{Engine: engine})
	ok(err)
	defer func() { ok(db.Close()) }()

	var c *Clock
	var last vclock.Time
	begin := func() vclock.Time {
		t.Helper()
		began, err := c.Begin(t.Context())
		if ok(err); began <= last {
			t.Fatalf("began at %d, after one at %d", began, last)
		}
		last = began
		return began
	}
	// Each start finds the wall clock a second further back: after a Close, and after a crash.
	for start := range time.Duration(3) {
		c, err = Open(t.Context(), db, func() (wall, monotonic time.Time) { return time.Now().Add(-start * time.Second), time.Now() })
		ok(err)
		if c.End(begin()); start == 0 {
			ok(c.Close(t.Context()))
		}
	}

	early := begin()
	mark := early.Add(time.Second)
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.Drain(expired, mark); !errors.Is(err, context.Canceled) {
		t.Fatalf("drained with an operation in flight: %v", err)
	}
	begin()
	c.End(early)
	if err := c.Drain(expired, mark); err != nil {
		t.Fatalf("waited for an operation that began after the drain: %v", err)
	}
}
