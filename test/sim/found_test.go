package sim

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

// These schedules are too rare for a handful of seeds to meet.

var scriptedKey = workload.Key{Bucket: "b", Name: "k"}

// A script is a cluster with one partition.
type script struct {
	*rig.Cluster
	t *testing.T
}

func scripted(t *testing.T, nodes int, play func(script)) {
	synctest.Test(t, func(t *testing.T) {
		play(script{rig.New(t, rig.Config{Nodes: nodes, Simulated: true, Settings: func(_ int, s *node.Settings) { s.Partitions = 1 }}), t})
	})
}

func (s script) via(i int) workload.Client { return workload.Client{HTTP: s.HTTP, URL: s.URL(i)} }

func (s script) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s script) ok(r workload.Response, err error) workload.Response {
	s.t.Helper()
	if s.check(err); !r.OK() {
		s.t.Fatal(r)
	}
	return r
}

func (s script) awaitCatch(trap *rig.Trap) {
	s.t.Helper()
	s.Eventually(func(context.Context) error {
		if len(trap.Caught()) == 0 {
			return errors.New("the message has not been sent")
		}
		return nil
	})
}

// outsider returns a node that does not own the partition.
func (s script) outsider() int {
	state := s.Machine(0).Node().State()
	return slices.IndexFunc(s.Running(), func(i int) bool {
		m, _ := state.Named(s.Machine(i).Name)
		return !state.Placement(0).Has(m.ID)
	})
}

func TestJoinerStopsIfCancelledBeforeItHearsTheVotes(t *testing.T) {
	scripted(t, 3, func(s script) {
		ctx, cancel := context.WithTimeout(s.t.Context(), rig.Patience)
		defer cancel()
		joiner := s.NewMachine()
		var accepting atomic.Bool
		deaf := s.Hold(func(m rig.Message) bool {
			if rig.Is[*wire.Accept](m) {
				accepting.Store(true)
			}
			return m.To == s.Machine(joiner).Name && accepting.Load()
		})
		started := make(chan error, 1)
		go func() { started <- s.TryStart(ctx, joiner) }()
		s.awaitCatch(deaf)
		_, err := s.via(0).Change(ctx, admin.Change{Action: admin.Cancel})
		deaf.Lift()
		stopped := <-started
		if s.check(err); stopped == nil || ctx.Err() != nil {
			s.t.Errorf("the joiner did not give up by itself: %v", stopped)
		}
	})
}

func TestLateTwinOfALastWriteWinsValueDiesInSiblingMode(t *testing.T) {
	scripted(t, 4, func(s script) {
		ctx, origin := s.t.Context(), s.via(s.outsider())
		// The first owner to be asked hears nothing of the key, so another mints.
		var late atomic.Pointer[rig.Message]
		deaf := s.Hold(func(m rig.Message) bool {
			if rig.Is[*wire.Forward](m) {
				late.CompareAndSwap(nil, &m)
			}
			return late.Load() != nil && m.To == late.Load().To && wire.ClassOf(m.Body) <= wire.Background
		})
		s.ok(origin.Put(ctx, scriptedKey, "old", workload.Options{}))
		s.check(origin.SetProps(ctx, scriptedKey, `{"allow_mult":true}`))
		seen := s.ok(origin.Get(ctx, scriptedKey, workload.Options{}))
		s.ok(origin.Put(ctx, scriptedKey, "new", workload.Options{Context: seen.Context}))

		deaf.Lift()
		answered := s.Watch(rig.Is[*wire.Answer])
		late.Load().Deliver()
		s.awaitCatch(answered)
		if got := s.ok(origin.Get(ctx, scriptedKey, workload.Options{})); !slices.Equal(got.Values, []string{"new"}) {
			s.t.Errorf("got %v, want only the new value", got)
		}
	})
}
