package fakenet_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/cluster/gossip"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/fakenet"
)

type member struct {
	*node
	gossip *gossip.Gossip
	epochs sync.Map // by node
	alive  sync.Map // by node
}

type cluster struct {
	t       *testing.T
	id      uint64
	faults  *fakenet.Faults
	members []ring.NodeID
	running map[ring.NodeID]*member
}

func withCluster(t *testing.T, size int, test func(c *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, id: 7, faults: fakenet.NewFaults(fakenet.NewMemory()), running: map[ring.NodeID]*member{}}
		for i := range size {
			c.members = append(c.members, ring.NodeID(i+1))
		}
		for _, id := range c.members {
			c.start(id, 10, fmt.Sprintf("host%d:1", id), "host1:1")
		}
		c.within(30*time.Second, "forming", c.whole)
		test(c)
	})
}

func (c *cluster) start(id ring.NodeID, boot int64, addr string, seeds ...string) *member {
	m := &member{node: listen(c.t, c.faults.Host(id.String()), id, addr)}
	m.cluster.Store(c.id)
	var err error
	m.gossip, err = gossip.Start(gossip.Config{
		Transport: m.Transport, Self: id, Boot: boot, Seeds: seeds, Random: rand.New(rand.NewPCG(uint64(id), uint64(boot))),
		Epoch:   func() ring.Epoch { return ring.Epoch(boot) },
		Members: func() []ring.NodeID { return c.members },
		OnEpoch: func(id ring.NodeID, e ring.Epoch) { m.epochs.Store(id, e) },
		OnAlive: func(id ring.NodeID) { m.alive.Store(id, true) },
	})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { m.gossip.Close(false) })
	m.serve()
	c.running[id] = m
	return m
}

func (c *cluster) crash(id ring.NodeID) {
	c.faults.Kill(id.String())
	c.running[id].gossip.Close(false)
	delete(c.running, id)
	for _, m := range c.running {
		m.alive.Delete(id)
	}
}

func (c *cluster) everyPair(holds func(from, to ring.NodeID) bool) bool {
	for from := range c.running {
		for _, to := range c.members {
			if from != to && !holds(from, to) {
				return false
			}
		}
	}
	return true
}

// whole says that each node knows which others run, and where.
func (c *cluster) whole() bool {
	return c.everyPair(func(from, to ring.NodeID) bool {
		m, other := c.running[from], c.running[to]
		if other == nil {
			return m.gossip.Down(to)
		}
		_, announced := m.alive.Load(to)
		return announced && !m.gossip.Down(to) && m.Addrs()[to] == other.Addr()
	})
}

func (c *cluster) within(limit time.Duration, what string, done func() bool) {
	c.t.Helper()
	began := time.Now()
	for synctest.Wait(); !done(); synctest.Wait() {
		if time.Since(began) >= limit {
			c.t.Fatalf("%s took more than %v", what, limit)
		}
		time.Sleep(250 * time.Millisecond)
	}
	c.t.Logf("%s took %v", what, time.Since(began))
}

func TestGossipHealsAfterAPartitionOfAnyLength(t *testing.T) {
	for _, length := range []time.Duration{8 * time.Second, 25 * time.Second, 10 * time.Minute} {
		withCluster(t, 5, func(c *cluster) {
			apart := func(from, to ring.NodeID) bool { return (from <= 2) != (to <= 2) }
			c.everyPair(func(from, to ring.NodeID) bool {
				if apart(from, to) {
					c.faults.Cut(from.String(), to.String())
				}
				return true
			})
			time.Sleep(length)
			if length > time.Minute && !c.everyPair(func(from, to ring.NodeID) bool { return c.running[from].gossip.Down(to) == apart(from, to) }) {
				c.t.Fatal("Down does not match the partition")
			}
			c.faults.Heal()
			c.within(10*time.Second, "healing", c.whole)
			time.Sleep(time.Minute) // suspicions from before the heal run their course
			c.within(0, "staying whole", c.whole)
		})
	}
}

func TestAllNodesMoveAndMeetThroughOneSeed(t *testing.T) {
	withCluster(t, 5, func(c *cluster) {
		book := c.running[1].Addrs()
		for _, id := range c.members {
			c.crash(id)
		}
		for _, id := range c.members {
			m := c.start(id, 11, fmt.Sprintf("new%d:1", id), "gone:1", "new5:1")
			for id, addr := range book {
				m.Learn(id, addr)
			}
		}
		c.within(10*time.Second, "meeting", c.whole)
	})
}

func TestARestartIsSeenWhateverItsBoot(t *testing.T) {
	for boot, limit := range map[int64]time.Duration{11: 5 * time.Second, 9: 2 * time.Minute} {
		withCluster(t, 4, func(c *cluster) {
			c.crash(3)
			c.start(3, boot, "moved:1", "host1:1")
			c.within(limit, "returning", c.whole)
			time.Sleep(time.Minute) // the earlier run is declared dead
			epoch, _ := c.running[1].epochs.Load(ring.NodeID(3))
			if !c.whole() || epoch != ring.Epoch(boot) {
				c.t.Fatalf("whole: %v, epoch: %v", c.whole(), epoch)
			}
		})
	}
}

func TestAFarewellIsImmediateAndACrashIsNoticed(t *testing.T) {
	withCluster(t, 5, func(c *cluster) {
		began, leaver := time.Now(), c.running[5]
		leaver.gossip.Close(true)
		if err := leaver.Close(); err != nil || time.Since(began) > 0 {
			c.t.Fatalf("closing took %v: %v", time.Since(began), err)
		}
		delete(c.running, 5)
		c.within(0, "leaving", c.whole)
		c.crash(4)
		c.within(40*time.Second, "noticing", c.whole)
	})
}

// The bubble fails if a goroutine still waits for an answer when the test ends.
func TestCloseInterruptsProbes(t *testing.T) {
	for wait := range 10 {
		withCluster(t, 4, func(c *cluster) {
			for _, id := range c.members {
				c.faults.Cut(ring.NodeID(1).String(), id.String())
			}
			time.Sleep(time.Duration(wait) * 700 * time.Millisecond)
			began := time.Now()
			for _, m := range c.running {
				m.gossip.Close(wait%2 == 0)
			}
			if took := time.Since(began); took > 0 {
				c.t.Errorf("closing took %v", took)
			}
		})
	}
}

func TestAnotherClusterOnAReusedAddressIsRefused(t *testing.T) {
	withCluster(t, 3, func(c *cluster) {
		c.crash(3)
		other := &cluster{t: c.t, id: 8, faults: c.faults, members: c.members, running: map[ring.NodeID]*member{}}
		impostor := other.start(3, 11, "host3:1", "host1:1")
		time.Sleep(2 * time.Minute)
		if !c.whole() || !other.whole() || len(impostor.Addrs()) != 1 {
			c.t.Fatalf("the clusters met: %v", impostor.Addrs())
		}
	})
}
