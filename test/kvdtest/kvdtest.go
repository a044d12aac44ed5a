// Package kvdtest runs a real kvd cluster inside a test: real nodes, loopback
// sockets and temporary directories, all cleaned up when the test ends.
//
//	cluster := kvdtest.New(t, 3)
//	found, err := cluster.Client(0).Get(ctx, client.Bucket{Name: "carts"}.Key("ada"))
//	resp, err := http.Get(cluster.URL(1) + "/buckets/carts/keys/ada")
package kvdtest

import (
	"cmp"
	"context"
	"testing"
	"time"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/local"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
)

// maxAdvance keeps the longest TTL within the times that a node can store, which end in 2262.
const maxAdvance = 120 * 365 * 24 * time.Hour

// A Cluster is a set of nodes, numbered from 0 and named "n0", "n1" and so on. A
// method that fails ends the test, so only URL, URLs, PBAddr, Client and Now may be called from
// other goroutines than the test's.
type Cluster struct {
	t   testing.TB
	rig *rig.Cluster
}

// An Option changes how New makes a cluster.
type Option struct{ apply func(*rig.Config) }

// WithConfig has edit change node i's configuration each time that it starts.
func WithConfig(edit func(i int, cfg *kvd.Config)) Option {
	return Option{func(c *rig.Config) {
		earlier := c.Settings
		c.Settings = func(i int, s *node.Settings) {
			earlier(i, s)
			edit(i, (*kvd.Config)(s))
		}
	}}
}

// New returns a cluster of so many nodes, ready for requests.
func New(t testing.TB, nodes int, options ...Option) *Cluster {
	t.Helper()
	if nodes < 1 {
		t.Fatalf("a cluster needs at least one node, not %d", nodes)
	}
	cfg := rig.Config{Nodes: nodes, Settings: func(_ int, s *node.Settings) { s.PBAddr = cmp.Or(s.PBAddr, rig.AnyPort) }}
	for _, o := range options {
		o.apply(&cfg)
	}
	return &Cluster{t, rig.New(t, cfg)}
}

// URL returns the base URL of node i's HTTP API. A restart keeps it, unless
// another program has taken the port meanwhile.
func (c *Cluster) URL(i int) string { return c.rig.URL(i) }

// URLs returns the base URLs of the nodes that are running.
func (c *Cluster) URLs() []string { return c.rig.URLs() }

// PBAddr returns the address of node i's Protocol Buffers API. A restart keeps it as it does the URL.
func (c *Cluster) PBAddr(i int) string { return c.rig.Machine(i).Node().PBAddr() }

// Client returns a client of node i alone, like [kvd.Node.Client]. It stays good across
// a Restart, and its calls wait while the node is frozen. To test failover, give URLs to client.New.
func (c *Cluster) Client(i int) *client.Client {
	m := c.rig.Machine(i)
	return client.Over(local.Backend(func(ctx context.Context) (local.Node, error) {
		err := c.rig.Net.AwaitThaw(ctx, m.Name)
		return m.Node(), err
	}))
}

// Add joins a new node, and returns its number once it has its share of the data.
func (c *Cluster) Add() int {
	c.t.Helper()
	return c.rig.Add()
}

// Leave has node i hand its data over, and returns once it has stopped for good.
// At least as many nodes as there are replicas must remain.
func (c *Cluster) Leave(i int) {
	c.t.Helper()
	c.rig.Leave(i)
}

// Crash stops node i without warning to its peers or clients. It stays a member.
func (c *Cluster) Crash(i int) { c.rig.Crash(i) }

// Restart starts node i again on its data, first crashing it if it is running.
func (c *Cluster) Restart(i int) {
	c.t.Helper()
	c.rig.Crash(i)
	c.rig.Start(i)
}

// Partition cuts the given nodes off from all others. Clients still reach every node.
func (c *Cluster) Partition(side ...int) { c.rig.Partition(side...) }

// Heal undoes every Partition.
func (c *Cluster) Heal() { c.rig.Net.Heal() }

// Freeze makes node i look like a process after SIGSTOP, until Thaw. Connections to
// it open and stay open, but neither its peers nor its clients get any answer.
func (c *Cluster) Freeze(i int) { c.rig.Net.Freeze(c.rig.Machine(i).Name) }

// Thaw lets node i go on, with all that was sent to it while it was frozen.
func (c *Cluster) Thaw(i int) { c.rig.Net.Thaw(c.rig.Machine(i).Name) }

// Advance moves time on by d for all nodes at once, even those that are stopped or
// yet to be added. The very next request finds that values have expired. Timeouts
// and background jobs keep to real time. All calls may add up to 120 years.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	if d < 0 || d > maxAdvance-time.Until(c.Now()) {
		c.t.Fatalf("cannot advance by %s: time moves only forward, and by at most 120 years in all", d)
	}
	c.rig.Advance(d)
}

// Now returns the time on the nodes' clocks, which Advance puts ahead of the test's.
func (c *Cluster) Now() time.Time { return c.rig.Now() }
