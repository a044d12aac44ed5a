package fakenet_test

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/fakenet"
)

// The tests of transport and gossip that need fake time are in this folder
// because Go lets only packages under test/ import fakenet.

type node struct {
	*transport.Transport
	cluster atomic.Uint64
	bulk    chan struct{} // if not nil, a bulk frame waits for it

	mu       sync.Mutex
	frames   []string
	failures []error
}

func listen(t *testing.T, network transport.Network, id ring.NodeID, addr string) *node {
	t.Helper()
	tr, err := transport.Listen(transport.Config{Network: network, Addr: addr, Self: id, Witness: new(witness.Log)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tr.Close() })
	n := &node{Transport: tr}
	n.cluster.Store(7)
	return n
}

func (n *node) serve() *node {
	n.Serve(transport.Handlers{
		Cluster: func() ring.ClusterID { return ring.ClusterID(n.cluster.Load()) },
		Name:    func(ring.NodeID) string { return "" },
		Receive: func(_ ring.NodeID, lane transport.Lane, frames ...[]byte) {
			if lane == transport.Background && n.bulk != nil {
				<-n.bulk
				return
			}
			n.mu.Lock()
			defer n.mu.Unlock()
			for _, frame := range frames {
				n.frames = append(n.frames, string(frame))
			}
		},
	})
	return n
}

func (n *node) fail(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failures = append(n.failures, err)
}

func (n *node) send(to ring.NodeID, frames ...string) {
	for _, frame := range frames {
		n.Send(to, transport.Requests, []byte(frame), n.fail)
	}
	synctest.Wait()
}

// got checks what has arrived since the last check.
func (n *node) got(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Equal(n.frames, want) {
		t.Fatalf("received %q, want %q", n.frames, want)
	}
	n.frames = nil
}

// failed checks what has been reported undelivered since the last check.
func (n *node) failed(t *testing.T, count int, want error) {
	t.Helper()
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.failures) != count || slices.ContainsFunc(n.failures, func(err error) bool { return !errors.Is(err, want) }) {
		t.Fatalf("%d failures, want %d of %q: %v", len(n.failures), count, want, n.failures)
	}
	n.failures = nil
}

func withPair(t *testing.T, test func(t *testing.T, f *fakenet.Faults, a, b *node)) {
	synctest.Test(t, func(t *testing.T) {
		f := fakenet.NewFaults(fakenet.NewMemory())
		a, b := listen(t, f.Host("a"), 1, "a:0").serve(), listen(t, f.Host("b"), 2, "b:1").serve()
		a.Learn(2, b.Addr())
		test(t, f, a, b)
	})
}

func TestAKilledPeerFailsSendsAtOnceUntilItCalls(t *testing.T) {
	for _, addr := range []string{"b:1", "moved:1"} {
		withPair(t, func(t *testing.T, f *fakenet.Faults, a, b *node) {
			a.send(2, "first")
			b.got(t, "first")
			f.Kill("b")
			synctest.Wait()
			a.send(2, "lost")
			a.failed(t, 1, transport.ErrUnreachable)

			reborn := listen(t, f.Host("b"), 2, addr).serve()
			a.send(2, "in backoff")
			a.failed(t, 1, transport.ErrUnreachable)
			b.send(1, "from the dead")
			reborn.Learn(1, a.Addr())
			reborn.send(1, "back")
			a.got(t, "back")
			a.send(2, "again")
			reborn.got(t, "again")
		})
	}
}

func TestAStuckLaneIsBoundedAndDelaysNoOther(t *testing.T) {
	withPair(t, func(t *testing.T, f *fakenet.Faults, a, _ *node) {
		c := listen(t, f.Host("c"), 3, "c:1")
		c.bulk = make(chan struct{})
		defer close(c.bulk)
		a.Learn(3, c.serve().Addr())
		frame := make([]byte, 1<<20)
		for range 100 {
			a.Send(3, transport.Background, frame, a.fail)
			synctest.Wait()
		}
		// One frame has arrived, one is being written and 64 MiB are queued.
		a.failed(t, 100-2-64, transport.ErrQueueFull)
		a.send(3, "request")
		c.got(t, "request")
		var released atomic.Bool
		reply := transport.Outgoing{Frame: frame, Urgent: true, Done: func() { released.Store(true) }}
		if err := a.Enqueue(3, transport.Background, reply); err != nil || released.Load() {
			t.Errorf("a reply to the full queue got %v; released early: %t", err, released.Load())
		}

		f.Cut("a", "c")
		time.Sleep(time.Minute)
		a.failed(t, 64, transport.ErrUnreachable)
		if !released.Load() {
			t.Error("a reply that was given up still holds its memory")
		}
	})
}

func TestASlowReaderIsNotAStalledOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := fakenet.NewMemory()
		a, b := listen(t, network, 1, "a:1").serve(), listen(t, network, 2, "b:1")
		b.bulk = make(chan struct{})
		defer close(b.bulk)
		a.Learn(2, b.serve().Addr())
		const frames = 300
		for range frames {
			a.Send(2, transport.Background, make([]byte, 2<<10), a.fail)
		}
		for range frames { // a lost frame would leave this waiting for ever
			time.Sleep(time.Second)
			b.bulk <- struct{}{}
		}
		a.failed(t, 0, nil)
	})
}

func TestConnectionsStopAtAChangeOfCluster(t *testing.T) {
	withPair(t, func(t *testing.T, _ *fakenet.Faults, a, b *node) {
		a.send(2, "before")
		b.send(1, "before")
		a.got(t, "before")
		b.cluster.Store(8)
		a.send(2, "after")
		b.send(1, "after")
		b.got(t, "before")
		a.got(t)
		b.failed(t, 1, transport.ErrUnreachable)
	})
}

func TestAnIdleLinkWorksAgainAndCloseFlushes(t *testing.T) {
	withPair(t, func(t *testing.T, _ *fakenet.Faults, a, b *node) {
		a.send(2, "early")
		time.Sleep(time.Hour)
		a.Send(2, transport.Requests, []byte("last"), a.fail)
		if err := a.Close(); err != nil {
			t.Fatal(err)
		}
		b.got(t, "early", "last")
		a.send(2, "closed")
		a.failed(t, 1, transport.ErrUnreachable)
	})
}
