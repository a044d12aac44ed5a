package storage

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

// Each start checkpoints the journal, so a row is dequeued both before and after it has reached Badger.
func TestAQueueHoldsWhatHasNotBeenDequeued(t *testing.T) {
	dir, next := t.TempDir(), 0
	var want []string
	for range 3 {
		db := openOn(t, engineIn(t, dir))
		for i := range 9 {
			var b Batch
			next++
			want = append(want, fmt.Sprintf("q%03d", next))
			b.Enqueue([]byte(want[len(want)-1]), []byte("v"))
			if at := (len(want) - 1) * (i % 2); i%3 > 0 {
				b.Dequeue([]byte(want[at]))
				want = slices.Delete(want, at, at+1)
			}
			must(t, db.Write(t.Context(), &b))
		}
		var got []string
		must(t, db.Scan([]byte("q"), nil, func(r Row) bool {
			got = append(got, string(r.Key))
			return true
		}))
		if !slices.Equal(got, want) {
			t.Fatalf("the queue is %q, want %q", got, want)
		}
		must(t, db.Close())
	}
}

func TestALargeValueCannotBeQueued(t *testing.T) {
	var b Batch
	b.Enqueue([]byte("q"), noise(maxQueuedBytes))
	if err := openOn(t, engineIn(t, t.TempDir())).Write(t.Context(), &b); !errors.Is(err, ErrTooLarge) {
		t.Fatalf("got %v", err)
	}
}
