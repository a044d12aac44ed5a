// Package rig runs a cluster of real nodes in one process and breaks it on
// command. It runs them on loopback sockets and Badger, or, inside a
// testing/synctest bubble, on a simulated network and simulated disks.
package rig

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/fakenet"
)

// Patience bounds every wait. It only keeps a broken test from hanging.
const Patience = 2 * time.Minute

// AnyPort is the address of a free port on loopback.
const AnyPort = "127.0.0.1:0"

var errCrashed = errors.New("crashed by the test")

// Config describes a cluster.
type Config struct {
	Nodes int
	// Simulated replaces sockets and Badger. The cluster must then be made in a bubble.
	Simulated bool
	// Settings, if set, edits a node's settings each time that it starts.
	Settings func(i int, s *node.Settings)
	// Equip, if set, edits what a node runs on each time that it starts.
	Equip func(i int, m *node.Machine)
}

// A Cluster is a set of machines, numbered from 0 in the order of their making.
// Methods that return no error fail the test, so only its goroutine may call them.
type Cluster struct {
	// Net carries all traffic between nodes, and knows them by name.
	Net *fakenet.Faults
	// HTTP reaches every node, whatever is cut between them.
	HTTP *http.Client

	t   testing.TB
	cfg Config
	// advanced is the sum of all calls of Advance, in nanoseconds.
	advanced atomic.Int64

	mu       sync.Mutex
	machines []*Machine
}

// A Machine is where one node runs. Its fields may be changed while the node is down.
type Machine struct {
	Name string
	// Disk is nil unless the cluster is simulated.
	Disk               *fakedisk.Disk
	Dir                string
	HTTPAddr, PeerAddr string
	// PBAddr is empty unless a node has been given one.
	PBAddr string
	// Skew is how far the wall clock is ahead, in nanoseconds. It may be changed at any time.
	Skew atomic.Int64
	// Random, if set, is what the machine's nodes draw from.
	Random rand.Source

	node atomic.Pointer[node.Node]
}

// Node returns the machine's latest node, which may have stopped; nil before the first.
func (m *Machine) Node() *node.Node { return m.node.Load() }

// Running reports whether a node is running on the machine.
func (m *Machine) Running() bool {
	n := m.Node()
	if n == nil {
		return false
	}
	select {
	case <-n.Done():
		return false
	default:
		return true
	}
}

// New returns a settled cluster, which stops when the test ends.
func New(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	var network transport.Network = transport.TCP{}
	if cfg.Simulated {
		network = fakenet.NewMemory()
	}
	c := &Cluster{t: t, cfg: cfg, Net: fakenet.NewFaults(network), HTTP: &http.Client{Transport: &http.Transport{
		DialContext:         func(ctx context.Context, _, addr string) (net.Conn, error) { return network.Dial(ctx, addr) },
		MaxIdleConnsPerHost: 64,
	}}}
	t.Cleanup(c.HTTP.CloseIdleConnections)
	for range cfg.Nodes {
		c.Start(c.NewMachine())
	}
	c.WaitSettled()
	return c
}

// NewMachine returns the number of a machine with an empty disk, on which nothing runs yet.
func (c *Cluster) NewMachine() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := len(c.machines)
	m := &Machine{Name: fmt.Sprintf("n%d", i)}
	if c.cfg.Simulated {
		host := fmt.Sprintf("127.0.%d.%d", 1+i/250, 1+i%250)
		m.Disk, m.Dir, m.HTTPAddr, m.PeerAddr = fakedisk.New(), m.Name, host+":8098", host+":8099"
	} else {
		m.Dir = c.t.TempDir()
	}
	c.t.Cleanup(func() {
		c.Net.Thaw(m.Name)
		if m.Running() {
			if err := m.Node().Close(); err != nil {
				c.t.Errorf("%s did not stop cleanly: %v", m.Name, err)
			}
		}
	})
	c.machines = append(c.machines, m)
	return i
}

// Machine returns machine i.
func (c *Cluster) Machine(i int) *Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machines[i]
}

// Size returns how many machines there have been.
func (c *Cluster) Size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.machines)
}

// Running lists the machines on which a node is running.
func (c *Cluster) Running() []int {
	var running []int
	for i := range c.Size() {
		if c.Machine(i).Running() {
			running = append(running, i)
		}
	}
	return running
}

// URL returns the base URL of node i.
func (c *Cluster) URL(i int) string { return c.Machine(i).Node().URL() }

// URLs returns those of the running nodes.
func (c *Cluster) URLs() []string {
	var urls []string
	for _, i := range c.Running() {
		urls = append(urls, c.URL(i))
	}
	return urls
}

// TryStart starts a node on machine i, to join or find the running ones. Edits come after Config.Settings.
func (c *Cluster) TryStart(ctx context.Context, i int, edits ...func(*node.Settings)) error {
	m := c.Machine(i)
	s := node.Settings{
		DataDir: m.Dir, Name: m.Name, HTTPAddr: m.HTTPAddr, PeerAddr: m.PeerAddr, PBAddr: m.PBAddr, LowMemory: true,
		Logger: slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	for _, other := range c.Running() {
		s.Join = append(s.Join, c.Machine(other).Node().PeerAddr())
	}
	if c.cfg.Settings != nil {
		c.cfg.Settings(i, &s)
	}
	for _, edit := range edits {
		edit(&s)
	}
	machine := node.Machine{Network: c.Net.Host(m.Name), Random: m.Random}
	machine.Time = func() (wall, monotonic time.Time) {
		now := c.Now()
		return now.Add(time.Duration(m.Skew.Load())), now
	}
	if m.Disk != nil {
		machine.Disk = func() (storage.Engine, error) { return m.Disk.Open(), nil }
	}
	if c.cfg.Equip != nil {
		c.cfg.Equip(i, &machine)
	}
	n, err := node.Start(ctx, s, machine)
	if errors.Is(err, syscall.EADDRINUSE) {
		// Another program has taken a port while the node was down.
		s.HTTPAddr, s.PeerAddr = "", ""
		if s.PBAddr != "" {
			s.PBAddr = AnyPort
		}
		n, err = node.Start(ctx, s, machine)
	}
	if err != nil {
		return fmt.Errorf("cannot start %s: %w", m.Name, err)
	}
	_, m.HTTPAddr, _ = strings.Cut(n.URL(), "://")
	m.PeerAddr, m.PBAddr = n.PeerAddr(), n.PBAddr()
	m.node.Store(n)
	return nil
}

// Start is TryStart, and must succeed. It does not wait for data to move.
func (c *Cluster) Start(i int, edits ...func(*node.Settings)) {
	c.t.Helper()
	c.must(func(ctx context.Context) error { return c.TryStart(ctx, i, edits...) })
}

func (c *Cluster) must(f func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if err := f(ctx); err != nil {
		c.t.Fatal(err)
	}
}

// Crash ends node i at once: its peers get no warning, and a simulated disk forgets what was not synced.
func (c *Cluster) Crash(i int) {
	m := c.Machine(i)
	c.Net.Kill(m.Name)
	if m.Disk != nil {
		m.Disk.Crash()
	}
	m.Node().Stop(errCrashed)
}

// Now returns the time on the machines whose clocks are right.
func (c *Cluster) Now() time.Time { return time.Now().Add(time.Duration(c.advanced.Load())) }

// Advance makes time pass on all machines at once. Unlike a change of Skew it is
// no jump, so no node doubts its clock. Timers and timeouts are not affected.
func (c *Cluster) Advance(d time.Duration) { c.advanced.Add(int64(d)) }

// Partition cuts all links between the given machines and the others.
func (c *Cluster) Partition(side ...int) {
	for other := range c.Size() {
		if slices.Contains(side, other) {
			continue
		}
		for _, i := range side {
			a, b := c.Machine(i).Name, c.Machine(other).Name
			c.Net.Cut(a, b)
			c.Net.Cut(b, a)
		}
	}
}

// Snapshot copies the disks of some nodes. Its result crashes them all, and starts them on the copies.
func (c *Cluster) Snapshot(nodes ...int) (restore func()) {
	disks := map[int]*fakedisk.Disk{}
	for _, i := range nodes {
		disks[i] = c.Machine(i).Disk.Clone()
	}
	return func() {
		for _, i := range nodes {
			if c.Machine(i).Running() {
				c.Crash(i)
			}
			c.Machine(i).Disk = disks[i]
		}
		for _, i := range nodes {
			c.Start(i)
		}
	}
}
