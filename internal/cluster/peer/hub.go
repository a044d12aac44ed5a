// Package peer carries messages between nodes. It matches replies to requests,
// and makes the checks that every message must pass: the sender's time, its
// standing in the cluster, and that the receiver has caught up with its epoch.
package peer

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// Config connects a Hub to the rest of its node.
type Config struct {
	Self      ring.NodeID
	Transport *transport.Transport
	Clock     *clock.Clock
	Witness   *witness.Log
	Random    *rand.Rand
	Tasks     *tasks.Group
	Log       *slog.Logger

	// State returns the cluster state; nil while the node is in no cluster.
	State func() *ring.State
	// CatchUp returns once the node has at least the epoch that a peer has.
	CatchUp func(ctx context.Context, from ring.NodeID, epoch ring.Epoch) error
	// Heard starts catching up without waiting.
	Heard  func(from ring.NodeID, epoch ring.Epoch)
	Fenced func() vclock.Time
	// Down is the failure detector's opinion.
	Down func(ring.NodeID) bool
	// Handle answers a request. If it returns nil, nil, it must itself call one of the request's methods.
	Handle func(context.Context, *Request) (wire.Message, error)
	// ReadCached answers a read if it can do so without waiting, and otherwise returns nil.
	ReadCached func(*wire.Read) *wire.Found
	// Tap may be nil.
	Tap Tap
}

// A Hub is one node's end of all its conversations.
type Hub struct {
	cfg         Config
	workers     *tasks.Pool
	quotas      quotas
	replyMemory *budget.Budget
	idle        sync.Pool // of *Mailbox

	mu          sync.Mutex
	mailboxes   map[uint64]*Mailbox
	lastMailbox uint64
	lastReply   map[ring.NodeID]sign
	// waits has the requests that can be withdrawn, by their tickets.
	waits map[uint64]context.CancelFunc
}

// NewHub returns a hub. The transport must pass its frames to Receive.
func NewHub(cfg Config) *Hub {
	// A random start keeps replies to an earlier run out of this run's mailboxes.
	return &Hub{
		cfg: cfg, workers: tasks.NewPool(cfg.Tasks), mailboxes: map[uint64]*Mailbox{}, lastMailbox: cfg.Random.Uint64(),
		lastReply: map[ring.NodeID]sign{}, waits: map[uint64]context.CancelFunc{}, replyMemory: budget.New(mediumReplyMemory, largeReplyMemory),
	}
}

// Self returns this node's ID.
func (h *Hub) Self() ring.NodeID { return h.cfg.Self }

// State returns the current cluster state; nil while the node is in no cluster.
func (h *Hub) State() *ring.State { return h.cfg.State() }

// Down reports whether the failure detector takes a node for dead.
func (h *Hub) Down(id ring.NodeID) bool { return id != h.cfg.Self && h.cfg.Down(id) }

// Reconnected returns a channel that is closed when a connection with a peer is next made, which may mean that messages were lost.
func (h *Hub) Reconnected() <-chan struct{} { return h.cfg.Transport.Connected() }

// stamp completes a header with what every message says about its sender.
func (h *Hub) stamp(header wire.Header) wire.Header {
	if state := h.State(); state != nil {
		header.Epoch = state.Epoch()
	}
	header.Time, header.Fenced, header.Heartbeat = h.cfg.Clock.Now(), h.cfg.Fenced(), h.cfg.Witness.Heartbeat()
	header.Lagging = h.cfg.Witness.Lag() != nil
	return header
}

// send sends a request, and calls undelivered if it certainly never left.
func (h *Hub) send(to ring.NodeID, header wire.Header, m wire.Message, undelivered func(error)) {
	header = h.stamp(header)
	h.tap(true, to, header, m)
	if to == h.cfg.Self {
		h.acceptOwn(header, m)
		return
	}
	room := scratches.Get().(*scratch)
	defer scratches.Put(room)
	lane, out := room.frame(header, m, wire.IsBulk(m))
	out.Undelivered = undelivered
	if err := h.cfg.Transport.Enqueue(to, lane, out); err != nil {
		undelivered(err)
	}
}

// A scratch holds a frame with a value of usual size, until the transport has copied it.
type scratch [min(4<<10, transport.MaxCopied)]byte

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// frame encodes a message, and chooses its lane. Bulk requests and their replies go with
// the large frames, so that they cannot fill the queue of single small requests.
func (s *scratch) frame(header wire.Header, m wire.Message, bulk bool) (transport.Lane, transport.Outgoing) {
	var out transport.Outgoing
	out.Frame, out.Rest = wire.EncodeParts(header, m, s[:])
	switch class := wire.ClassOf(m); {
	case class == wire.Background:
		return transport.Background, out
	case class == wire.Data && (bulk || out.Size() > budget.Small):
		return transport.Large, out
	}
	return transport.Requests, out
}

func undeliveredRefusal(err error) *wire.Refusal {
	if errors.Is(err, transport.ErrQueueFull) {
		return wire.Refuse(wire.Busy, "%v", err)
	}
	return wire.Refuse(wire.Unreachable, "%v", err)
}

// checkSender says why a message must be refused whole, if so.
func (h *Hub) checkSender(from ring.NodeID, header wire.Header, class wire.Class) error {
	if class == wire.Basic || from == h.cfg.Self {
		return nil
	}
	state := h.State()
	switch {
	case state == nil:
		return wire.Refuse(wire.Failed, "the node is not in a cluster yet")
	case state.Fate(from) == ring.Removed:
		return wire.Refuse(wire.Stale, "the sender has been removed from the cluster")
	case class != wire.Control && int64(header.Fenced) < state.Swept():
		return wire.Refuse(wire.Stale, "the sender is behind a finished sweep")
	}
	if err := h.cfg.Clock.Observe(header.Time); err != nil {
		return wire.Refuse(wire.Failed, "the sender was refused: %v", err)
	}
	return nil
}
