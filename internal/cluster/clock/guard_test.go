package clock

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/vclock"
)

const year = 365 * 24 * time.Hour

// A watched clock has a wall clock that a test can set. It has no disk, so nothing may Begin.
type watched struct {
	*Clock
	t   *testing.T
	off atomic.Int64 // how far the wall clock is off
}

// watch runs a test on a node that was stopped for an hour. Of its peers, those
// answer whose clocks are off by the amounts given.
func watch(t *testing.T, peers int, answers []time.Duration, test func(*watched)) {
	synctest.Test(t, func(t *testing.T) {
		w := &watched{t: t}
		wall := func() time.Time { return time.Now().Add(time.Duration(w.off.Load())) }
		w.Clock = &Clock{guard: newGuard(func() (time.Time, time.Time) { return wall(), time.Now() }, vclock.Time(time.Now().Add(-time.Hour).UnixNano())), renew: tasks.NewSignal()}
		go w.Watch(t.Context(), func(context.Context) (offsets []time.Duration, _ int) {
			for _, theirs := range answers {
				offsets = append(offsets, theirs-time.Duration(w.off.Load()))
			}
			return offsets, peers
		}, slog.New(slog.DiscardHandler))
		test(w)
	})
}

func (w *watched) jumpTo(d time.Duration) {
	w.off.Store(int64(d))
	time.Sleep(recheckEvery)
	synctest.Wait()
}

// want checks whether the node coordinates, and how far its time is from the true one.
func (w *watched) want(coordinates bool, off time.Duration) {
	w.t.Helper()
	err := w.Await(w.t.Context())
	if got := time.Until(w.Now().Wall()).Round(time.Second); got != off || (err == nil) != coordinates {
		w.t.Fatalf("off by %s, with %v; want %s, coordinating: %t", got, err, off, coordinates)
	}
}

func TestAJumpThatPeersContradictIsNotAdoptedAndTheNodeRecovers(t *testing.T) {
	for _, jump := range []time.Duration{year, -year} {
		watch(t, 2, []time.Duration{0, 0}, func(w *watched) {
			w.want(true, 0)
			w.jumpTo(jump)
			w.want(false, 0)
			w.jumpTo(0)
			w.want(true, 0)
		})
	}
}

func TestALoneNodeFollowsItsWallClockButNeverBack(t *testing.T) {
	watch(t, 0, nil, func(w *watched) {
		w.jumpTo(year)
		w.want(true, year)
		w.jumpTo(0)
		w.want(true, year-recheckEvery)
	})
}

func TestOnePeersWrongClockIsNeverAdopted(t *testing.T) {
	watch(t, 2, []time.Duration{year, 0}, func(w *watched) { w.want(true, 0) })
	for peers := 1; peers <= 2; peers++ {
		watch(t, peers, []time.Duration{year}, func(w *watched) { w.want(false, -time.Hour) })
	}
}

func TestAClockThatNoPeerCanConfirmIsSafeButNotTrusted(t *testing.T) {
	watch(t, 2, nil, func(w *watched) {
		w.want(true, -time.Hour)
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
		defer cancel()
		if w.AwaitTrust(ctx) == nil {
			w.t.Fatal("a time that is an hour behind may stamp a write")
		}
	})
}

func TestATimeFromElsewhereRaisesTheClockUnlessItIsTooFarAhead(t *testing.T) {
	watch(t, 0, nil, func(w *watched) {
		w.want(true, 0)
		limit := w.Wall().Add(MaxSkew)
		if w.Observe(limit+1) == nil {
			w.t.Fatal("accepted a time past the limit")
		}
		w.want(true, 0)
		if err := w.Observe(limit); err != nil || w.Now() <= limit {
			w.t.Fatalf("not raised: %v", err)
		}
	})
}
