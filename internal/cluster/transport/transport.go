// Package transport carries opaque frames between nodes over one TCP port, and
// owns the book of their addresses.
//
// Connections are one-way: the dialer sends, and a reply travels on the
// replier's own connection. A frame is written at most once. It may be lost
// without notice, and may overtake one that went on an earlier connection.
package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
)

// flushTimeout is how long Close waits for queued frames.
const flushTimeout = 250 * time.Millisecond

// The reasons why a frame certainly never left.
var (
	ErrQueueFull   = errors.New("too many frames are waiting for the peer")
	ErrUnreachable = errors.New("the peer is unreachable")
	ErrTooLarge    = errors.New("the frame is too large")
)

var (
	errClosed    = errors.New("this node is shutting down")
	errNoAddress = errors.New("its address is not known")
)

// Config is what Listen needs.
type Config struct {
	Network   Network // TCP if nil
	Addr      string  // where to listen; port 0 picks a free one
	Advertise string  // where peers dial; the bound address if empty
	// Secure, unless nil, authenticates and encrypts each connection before a byte of the protocol passes.
	Secure func(ctx context.Context, conn net.Conn, dialed bool) (net.Conn, error)
	Self   ring.NodeID
	// Run is random, and so differs between two processes with one ID.
	Run uint64
	// Witness supplies and checks the heartbeats that both sides show in a handshake.
	Witness *witness.Log
	Log     *slog.Logger // silent if nil
}

// Handlers are called concurrently, and never after Close has returned.
type Handlers struct {
	// Cluster is zero while the node is in none. It is called for every frame,
	// since a connection carries frames only under the ID that it was made with.
	Cluster func() ring.ClusterID
	// Name returns the name of a member, and nothing for any other node.
	Name func(ring.NodeID) string
	// Cloned hears that this process must stop, because it is the younger of two with one identity.
	Cloned func(*CloneError)
	// Mistaken hears that another cluster expects the member with this name here, and who says so.
	Mistaken func(name, callerAddr string)
	// Receive gets the frames that have arrived together. It may keep them, but not their list.
	// It runs on the connection's reader, so while it blocks it holds up that peer's lane.
	Receive func(from ring.NodeID, lane Lane, frames ...[]byte)
	// Greet answers Ask, from anyone. Its context ends when the asker gives up.
	Greet func(ctx context.Context, request []byte) []byte
}

// Transport is one node's end of the connections to all of its peers.
type Transport struct {
	network   Network
	secure    func(context.Context, net.Conn, bool) (net.Conn, error)
	listener  net.Listener
	self      ring.NodeID
	run       uint64
	started   time.Time
	witness   *witness.Log
	addr      string
	warnings  warnings
	connected tasks.Broadcast

	serving  chan struct{} // closed once handlers is set
	handlers Handlers
	gossip   atomic.Pointer[GossipHandlers]

	ctx     context.Context // ends every connection
	cancel  context.CancelFunc
	writers sync.WaitGroup
	readers sync.WaitGroup

	mu     sync.RWMutex // taken before any link's
	peers  map[ring.NodeID]*peer
	closed bool
}

// Listen binds the peer port. Connections wait there until Serve.
func Listen(cfg Config) (*Transport, error) {
	if cfg.Network == nil {
		cfg.Network = TCP{}
	}
	listener, err := cfg.Network.Listen(cfg.Addr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for peers on %q: %w", cfg.Addr, err)
	}
	addr := cmp.Or(cfg.Advertise, listener.Addr().String())
	if err := checkAddr(addr); err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("cannot tell peers where this node is: %w; set --advertise to a host:port that they can reach", err)
	}
	t := &Transport{
		network:  cfg.Network,
		secure:   cfg.Secure,
		listener: listener,
		self:     cfg.Self,
		run:      cfg.Run,
		started:  time.Now(),
		witness:  cfg.Witness,
		addr:     addr,
		warnings: warnings{log: cmp.Or(cfg.Log, slog.New(slog.DiscardHandler)), logged: map[string]time.Time{}},
		serving:  make(chan struct{}),
		peers:    map[ring.NodeID]*peer{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.peers[t.self] = t.newPeer(t.self, addr)
	return t, nil
}

// Serve starts accepting connections, and lets frames leave. It returns at
// once, and may be called only once.
func (t *Transport) Serve(h Handlers) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.handlers = h
	close(t.serving)
	if !t.closed {
		t.readers.Go(t.accept)
	}
}

// Addr returns the address that this node advertises.
func (t *Transport) Addr() string { return t.addr }

// Send queues a frame: see MaxCopied. It never blocks.
//
// If the frame certainly never left, undelivered is called, unless nil, with
// ErrQueueFull, ErrUnreachable or ErrTooLarge; perhaps before Send returns, and
// never under a lock. Silence does not mean that the frame arrived.
func (t *Transport) Send(to ring.NodeID, lane Lane, frame []byte, undelivered func(error)) {
	if err := t.Enqueue(to, lane, Outgoing{Frame: frame, Undelivered: undelivered}); err != nil && undelivered != nil {
		undelivered(err)
	}
}

// Enqueue is Send with more options. If it returns an error, it calls none of out's functions.
func (t *Transport) Enqueue(to ring.NodeID, lane Lane, out Outgoing) error {
	if limit := lane.limits().frame; out.Size() > limit {
		return tooLarge(int64(out.Size()), limit)
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	p := t.peers[to]
	switch {
	case t.closed:
		return unreachable(errClosed)
	case p == nil:
		return unreachable(errNoAddress)
	}
	return p.links[lane].enqueue(out)
}

func unreachable(reason error) error { return fmt.Errorf("%w: %w", ErrUnreachable, reason) }

// Close gives queued frames a moment to leave, ends every connection and waits
// for all goroutines, so a handler must not call it.
func (t *Transport) Close() error {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	err := t.listener.Close()

	impatience := time.AfterFunc(flushTimeout, t.cancel)
	t.writers.Wait()
	impatience.Stop()
	t.cancel()
	t.readers.Wait()
	if err != nil && !errors.Is(err, net.ErrClosed) {
		return fmt.Errorf("cannot close the peer port: %w", err)
	}
	return nil
}

// Connected returns a channel that is closed when a connection for frames is next made, by either side.
func (t *Transport) Connected() <-chan struct{} { return t.connected.Next() }
