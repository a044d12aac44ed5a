package vnode

import (
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// newSweptReplica returns one that is sure to know of every try.
func newSweptReplica(t *testing.T) *replica {
	r := newReplica(t)
	r.sweep()
	return r
}

func (r *replica) keyed(value string) *wire.Write {
	w := r.write(value, vclock.Clock{})
	w.Sibling.Keyed, w.Sibling.LastWriteWins = true, true
	return w
}

// try asks for the receipts of a write, and returns its rival.
func (r *replica) try(w *wire.Write, announce bool) vclock.Time {
	stamp := w.Sibling.Stamp
	return must(r.Read(r.t.Context(), &wire.Read{
		Key: testKey, Request: stamp.Request, Epoch: r.state.Epoch(), WantReceipts: true, Probe: true, Stamp: stamp.Time, Announce: announce,
	})).Rival
}

func (r *replica) wantRival(w *wire.Write, want vclock.Time) {
	r.t.Helper()
	if got := r.try(w, false); got != want {
		r.t.Fatalf("the rival is %d, want %d", got, want)
	}
}

func TestOnlyTheFirstTrySinceASweepHasNoRival(t *testing.T) {
	r := newSweptReplica(t)
	early, first := r.keyed("v"), r.keyed("v")
	r.wantRival(first, 0)
	r.wantRival(r.keyed("another"), 0)
	r.wantRival(r.keyed("v"), first.Began)
	r.wantRival(early, first.Began)
	r.wantRival(first, 0)
	r.sweep()
	r.wantRival(r.keyed("v"), 0)
}

func TestATryThatTheVnodeHasForgottenIsStillARival(t *testing.T) {
	for name, forget := range map[string]func(*replica, *wire.Write){
		"for want of room": func(r *replica, _ *wire.Write) {
			for range maxPendingTries {
				r.try(r.keyed(r.now().Wall().Format("05.000000000")), false)
			}
		},
		"in a crash": func(r *replica, _ *wire.Write) {
			r.cfg.Clock = must(clock.Open(r.t.Context(), r.cfg.DB, clock.System))
			r.restart()
		},
		"with its receipt": func(r *replica, first *wire.Write) {
			r.mint(first)
			r.replace("later")
			r.rot(receiptRow(testKey, first.Sibling.Stamp.Request).storageKey(0))
			for _, err := range r.Scrub(r.t.Context(), 0) {
				r.ok(err)
			}
			r.ok(r.FillGap(r.t.Context(), 0, func() error { return nil }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newSweptReplica(t)
			// The origins' clocks are ahead of this node's.
			r.cfg.Clock.Raise(r.now().Add(30 * time.Second))
			first := r.keyed("v")
			r.wantRival(first, 0)

			forget(r, first)

			if rival := r.try(r.keyed("v"), false); rival < first.Began {
				t.Fatalf("the rival is %d, want at least %d", rival, first.Began)
			}
		})
	}
}

func TestStoredWritesTakeNoRoomFromPendingTries(t *testing.T) {
	r := newSweptReplica(t)
	for i := range 2 * maxPendingTries {
		w := r.keyed(r.now().Wall().Format("05.000000000"))
		r.wantRival(w, 0)
		r.mint(w)
		// A mint does not wait for the disk, and its try is pending until the write is durable.
		if i%(maxPendingTries/8) == 0 {
			r.ok(r.sync(t.Context()))
		}
	}
}

func TestATryStaysARivalWhileItsWriteIsSyncing(t *testing.T) {
	r := newSweptReplica(t)
	first, retry := r.keyed("v"), r.keyed("v")
	r.ok(r.cfg.Clock.Reserve(t.Context(), retry.Began))
	r.wantRival(first, 0)
	held := make(chan struct{})
	defer close(held)
	r.engine.held.Store(&held)
	r.mint(first)
	r.wantRival(retry, first.Began)
}

func TestAnAnnouncementThatAnotherOwnerMayHaveLostMustBeMadeAgain(t *testing.T) {
	r := newSweptReplica(t)
	retry := r.keyed("v")
	must(r.Roots(t.Context(), &wire.Compare{Partitions: []ring.Partition{0}, Forgot: r.now()}))
	if rival := r.try(retry, true); rival <= retry.Began {
		t.Fatalf("the rival is %d, want more than %d", rival, retry.Began)
	}
}

func TestAVnodeThatHasLostAnAnnouncementDoesNotDenyIt(t *testing.T) {
	r := newSweptReplica(t)
	first := r.keyed("v")
	r.try(r.keyed("v"), true)
	written := r.storing(wire.Copy{Object: r.mint(first).Object})
	written.WantRetried = true
	r.rot(receiptRow(testKey, announcementOf(first.Sibling.Stamp.Request)).storageKey(0))

	_, err := r.Store(t.Context(), written)

	r.refused(wire.CannotTell, err)
}
