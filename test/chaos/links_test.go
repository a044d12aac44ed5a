//go:build unix

package chaos

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	chunkBytes     = 32 << 10
	chunksInFlight = 256
)

// A route is the direction from one node to another, by their advertised addresses.
type route struct{ from, to string }

// A condition is what a route does to bytes. A cut holds them back, as TCP
// would, until it heals.
type condition struct {
	cut   bool
	delay time.Duration
}

// links is a TCP proxy in front of each node. It tells who is calling from the handshake.
type links struct {
	t       *testing.T
	workers sync.WaitGroup

	mu         sync.Mutex
	conditions map[route]condition
	// session ends to reset the connections that are open.
	session context.Context
	end     context.CancelFunc
}

func newLinks(t *testing.T) *links {
	l := &links{t: t, conditions: map[route]condition{}}
	l.session, l.end = context.WithCancel(t.Context())
	t.Cleanup(l.workers.Wait)
	return l
}

// set puts the routes from some nodes to others in a condition.
func (l *links) set(from, to []*node, c condition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range from {
		for _, b := range to {
			l.conditions[route{a.advertised, b.advertised}] = c
		}
	}
}

func (l *links) heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.conditions)
}

// reset breaks every connection, and loses the bytes on their way.
func (l *links) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end()
	l.session, l.end = context.WithCancel(l.t.Context())
}

func (l *links) condition(r route) condition {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.conditions[r]
}

// proxy returns the address to advertise for a node that listens at target.
func (l *links) proxy(target string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(l.t, err)
	context.AfterFunc(l.t.Context(), func() { release(listener) })
	l.workers.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			l.workers.Go(func() { l.connect(caller, listener.Addr().String(), target) })
		}
	})
	return listener.Addr().String()
}

func (l *links) connect(caller net.Conn, advertised, target string) {
	l.mu.Lock()
	ctx, hangUp := context.WithCancel(l.session)
	l.mu.Unlock()
	context.AfterFunc(ctx, func() { _ = caller.Close() })
	var opening bytes.Buffer
	hello, err := transport.ReadHello(io.TeeReader(caller, &opening))
	var callee net.Conn
	if err == nil {
		callee, err = net.Dial("tcp", target)
	}
	if err != nil {
		hangUp()
		return
	}
	context.AfterFunc(ctx, func() { _ = callee.Close() })
	l.carry(ctx, hangUp, route{hello.Addr, advertised}, io.MultiReader(&opening, caller), callee)
	l.carry(ctx, hangUp, route{advertised, hello.Addr}, callee, caller)
}

// carry copies one direction of a connection, and hangs up when all has arrived.
func (l *links) carry(ctx context.Context, hangUp func(), r route, from io.Reader, to io.Writer) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan chunk, chunksInFlight)
	l.workers.Go(func() {
		defer close(inFlight)
		for buffer := make([]byte, chunkBytes); ; {
			n, err := from.Read(buffer)
			select {
			case inFlight <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(l.condition(r).delay)}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	})
	l.workers.Go(func() {
		defer hangUp()
		for c := range inFlight {
			for time.Now().Before(c.due) || l.condition(r).cut {
				if !tasks.Sleep(ctx, max(time.Until(c.due), pollEvery), nil) {
					return
				}
			}
			if _, err := to.Write(c.data); err != nil {
				return
			}
		}
	})
}

func TestANodeThatIsCutOffRefusesMajoritiesAndCatchesUpOnceHealed(t *testing.T) {
	shareMachine(t)
	c, l := newCluster(t), newLedger(t)
	c.links = newLinks(t)
	nodes := c.form(3)
	alone, others := nodes[:1], nodes[1:]
	c.links.set(alone, others, condition{cut: true})
	c.links.set(others, alone, condition{cut: true})
	l.put(sized(30, 2000), others...)

	r, err := alone[0].Get(t.Context(), ledgerKey(1), workload.Options{Query: "timeout=300"})
	must(t, err)
	if keys := alone[0].status().Keys; r.Status != http.StatusServiceUnavailable || keys != 0 {
		t.Fatalf("the node that is cut off holds %d keys, and answers %v", keys, r)
	}
	time.Sleep(sized(0, 45*time.Second)) // long enough for gossip to forget it

	began := time.Now()
	c.links.reset()
	c.links.heal()
	l.awaitHeld(3, nodes...)
	settle(nodes...)
	within(t, 30*time.Second, "healing", began)
}
