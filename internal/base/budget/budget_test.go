package budget

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestLargeWorkWaitsOrIsRefusedAndMediumWorkPassesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(maxMedium, 4*maxMedium)
		var whole, medium, excess Reservation
		if err := b.Reserve(t.Context(), &whole, 100*maxMedium); err != nil {
			t.Fatalf("work larger than the budget did not run alone: %v", err)
		}
		var waiters sync.WaitGroup
		start := time.Now()
		for range maxLargeWaiters {
			waiters.Go(func() {
				var r Reservation
				defer r.Release()
				if err := b.Reserve(t.Context(), &r, 2*maxMedium); err != nil {
					t.Error(err)
				}
				time.Sleep(time.Second)
			})
		}
		synctest.Wait()
		if err := b.Reserve(t.Context(), &excess, 2*maxMedium); !errors.Is(err, ErrFull) {
			t.Errorf("one waiter too many got %v", err)
		}
		if err := b.Reserve(t.Context(), &medium, maxMedium); err != nil || time.Since(start) != 0 {
			t.Errorf("medium work got %v after %v", err, time.Since(start))
		}
		whole.Release()
		waiters.Wait()
		if took := time.Since(start); took != maxLargeWaiters/2*time.Second {
			t.Errorf("the waiters took %v, so they did not run two at a time", took)
		}
	})
}

func TestAnOperationThatNeedsMoreDoesNotWaitForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(100, 100)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var r, kept, other Reservation
		if err := errors.Join(b.Reserve(ctx, &r, 60), b.Reserve(ctx, &r, 90)); err != nil {
			t.Fatal(err)
		}
		r.Shrink(30)
		r.MoveTo(&kept)
		r.Release()
		if b.Reserve(ctx, &other, 70) != nil || b.Reserve(ctx, &other, 71) == nil {
			t.Error("the reservation that was handed on does not hold exactly 30 bytes")
		}
	})
}

func TestAllowancesAddUpToLittleAndComeBack(t *testing.T) {
	b, reads, total := New(1, 1), make([]Reservation, 4096), 0
	for i := range reads {
		total += b.Allow(&reads[i])
	}
	for i := range reads {
		reads[i].Release()
	}
	if next := b.Allow(&reads[0]); total > 60<<20 || next != Small {
		t.Errorf("the reads were allowed %d bytes, and one after them %d", total, next)
	}
}
