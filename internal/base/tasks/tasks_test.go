package tasks

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestStopWaitsForGoroutinesAndStartsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, finished, nested := NewGroup(), false, false
		g.Go(func(ctx context.Context) {
			<-ctx.Done()
			nested = g.Go(func(context.Context) {})
			time.Sleep(time.Second)
			finished = true
		})
		if g.Stop(); !finished || nested {
			t.Fatalf("finished %t, started another %t", finished, nested)
		}
	})
}

func TestAMutexIsPassedOnlyAfterItsHolderAndAWaitCanEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mutex, start := NewMutex(), time.Now()
		if err := mutex.Lock(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(time.Minute, mutex.Unlock)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := mutex.Barrier(impatient); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the impatient one got %v", err)
		}
		if err := mutex.Barrier(t.Context()); err != nil || time.Since(start) != time.Minute {
			t.Fatalf("passed after %s: %v", time.Since(start), err)
		}
	})
}

func TestRingsWhileAwakeCutOneSleepShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signal, start := NewSignal(), time.Now()
		signal.Notify()
		signal.Notify()
		for _, want := range []time.Duration{0, time.Minute} {
			if !Sleep(t.Context(), time.Minute, signal) || time.Since(start) != want {
				t.Fatalf("woke at %s; want %s", time.Since(start), want)
			}
		}
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	b := Backoff{Min: 2, Max: 10}
	for range 2 {
		if got := [...]time.Duration{b.Next(), b.Next(), b.Next(), b.Next(), b.Next()}; got != [...]time.Duration{2, 4, 8, 10, 10} {
			t.Fatal(got)
		}
		b.Reset()
	}
}

func TestNoJobWaitsForOneThatBlocksAndStopEndsIdleWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGroup()
		p := NewPool(g)
		for round := range 3 {
			var started atomic.Int64
			release := make(chan struct{})
			for i := range 3 * maxIdle {
				p.Go(func(context.Context) {
					if started.Add(1); i%2 == 0 {
						<-release
					}
				})
			}
			if synctest.Wait(); started.Load() != 3*maxIdle {
				t.Fatalf("round %d: %d of %d jobs started", round, started.Load(), 3*maxIdle)
			}
			close(release)
		}
		g.Stop()
		synctest.Wait()
		p.Go(func(context.Context) { t.Error("a job ran after Stop") })
	})
}
