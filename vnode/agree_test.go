package vnode

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

func (r *replica) prepare(key object.Key, ballot vclock.Time, proposer ring.NodeID) error {
	_, err := r.Prepare(r.t.Context(), &wire.PrepareKey{Key: key, Epoch: r.state.Epoch(), Ballot: ballot, Proposer: proposer})
	return err
}

func (r *replica) accept(ballot vclock.Time) error {
	_, err := r.Accept(r.t.Context(), &wire.AcceptKey{Key: testKey, Epoch: r.state.Epoch(), Slot: wire.Slot{Ballot: ballot}})
	return err
}

func TestABallotIsPromisedToOneProposerOnly(t *testing.T) {
	r := newReplica(t)
	ballot := r.now()
	r.ok(r.prepare(testKey, ballot, 1))
	r.ok(r.prepare(testKey, ballot, 1))
	r.refused(wire.Outbid, r.prepare(testKey, ballot, 2))
	r.ok(r.accept(ballot))
	r.refused(wire.Outbid, r.prepare(testKey, ballot, 2))
}

func TestAPromiseHoldsWhenTheVnodeForgetsIt(t *testing.T) {
	for name, forget := range map[string]func(*replica){
		"for want of room": func(r *replica) {
			for i := range maxPromises {
				r.ok(r.prepare(object.Key{Bucket: "b", Name: fmt.Sprint(i)}, r.now(), 1))
			}
		},
		"in a crash": func(r *replica) {
			r.cfg.Clock = must(clock.Open(r.t.Context(), r.cfg.DB, clock.System))
			r.restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t)
			// The proposers' clocks are ahead of this node's.
			r.cfg.Clock.Raise(r.now().Add(30 * time.Second))
			low, high := r.now(), r.now()
			r.ok(r.prepare(testKey, high, 1))

			forget(r)

			r.refused(wire.Outbid, r.accept(low))
			r.ok(r.accept(r.now()))
		})
	}
}

func TestARefilledVnodeRefusesBallotsThatOthersMayHaveOutbid(t *testing.T) {
	r := newReplica(t)
	before := r.now()
	r.ok(r.Refilled(t.Context(), 0))
	r.refused(wire.Outbid, r.prepare(testKey, before, 1))
	r.ok(r.prepare(testKey, r.now(), 1))
}

func TestAPromiseShowsOnlyWhatIsDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t)
		ballot := r.now()
		r.ok(r.cfg.Clock.Reserve(t.Context(), ballot))
		held := make(chan struct{})
		defer close(held)
		r.engine.held.Store(&held)
		r.add("syncing")

		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		_, err := r.Prepare(ctx, &wire.PrepareKey{Key: testKey, Epoch: r.state.Epoch(), Ballot: ballot})

		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v; want the promise to wait for the disk", err)
		}
	})
}
