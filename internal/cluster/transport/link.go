package transport

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/kvd/kvd/ring"
)

const (
	// backoff is how long Sends fail without a dial after a dial has failed.
	backoff = 250 * time.Millisecond
	// maxIdleQueue is the room for frames that an idle link keeps.
	maxIdleQueue = 64
	// urgentRoom is how many times a queue's limits apply to urgent frames. Only a peer
	// that goes on sending requests, and has long stopped reading, can reach that.
	urgentRoom = 4
)

// An Outgoing is a frame to send. Its bytes must not change once it is queued.
type Outgoing struct {
	// Frame, followed by all of Rest, is the frame.
	Frame []byte
	Rest  [][]byte
	// Urgent lets the frame into a queue that is full for others. It suits replies,
	// which are either tiny or have had their memory reserved.
	Urgent bool
	// Undelivered, unless nil, is told why a queued frame certainly never left.
	Undelivered func(error)
	// Done, unless nil, is called when a queued frame has been written or given up.
	// Until then the sender accounts for its memory, so the queue does not.
	Done func()

	borrowed *buffer
}

// A buffer holds a frame with a value of usual size, from its encoding until it has been copied into a write.
type buffer [2 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// Alloc returns empty room for the Frame, which the caller must not use once that is queued.
func (o *Outgoing) Alloc(capacity int) []byte {
	if capacity < len(buffer{})/4 || capacity > len(buffer{}) {
		return make([]byte, 0, capacity)
	}
	o.borrowed = buffers.Get().(*buffer)
	return o.borrowed[:0]
}

// Size returns the bytes of the frame.
func (o Outgoing) Size() int {
	size := len(o.Frame)
	for _, part := range o.Rest {
		size += len(part)
	}
	return size
}

func (o Outgoing) queuedBytes() int {
	if o.Done != nil {
		return 0
	}
	return o.Size()
}

// link is the queue of one lane to one peer. It has a writer only while frames
// are queued, and a frame leaves the queue once: to be written or reported.
type link struct {
	t    *Transport
	to   ring.NodeID
	lane Lane

	mu         sync.Mutex
	addr       string // empty once the peer is forgotten
	queue      []Outgoing
	bytes      int
	writing    bool
	conn       *connection
	cancelDial context.CancelFunc
	sightings  uint64 // signs of life, any of which outdates a dial begun before it
	failure    error  // what Sends get until retryAt
	retryAt    time.Time
}

func (l *link) enqueue(out Outgoing) error {
	limits := l.lane.limits()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil && time.Now().Before(l.retryAt) {
		return l.failure
	}
	if out.Urgent {
		limits.queuedFrames, limits.queuedBytes = urgentRoom*limits.queuedFrames, urgentRoom*limits.queuedBytes
	}
	if len(l.queue) >= limits.queuedFrames || l.bytes >= limits.queuedBytes {
		return ErrQueueFull
	}
	l.failure = nil
	l.queue = append(l.queue, out)
	l.bytes += out.queuedBytes()
	if !l.writing {
		l.writing = true
		l.t.writers.Go(l.write)
	}
	return nil
}

// write empties the queue.
func (l *link) write() {
	b, ok := l.t.batches.Get().(*batch)
	if !ok {
		b = new(batch)
	}
	defer l.t.batches.Put(b)
	for {
		// Whatever else is ready to run may be about to send, and then shares the write.
		runtime.Gosched()
		conn, more := l.take(b, l.t.cluster())
		switch {
		case !more:
			return
		case conn == nil:
			l.reconnect()
		case b.writeTo(conn) != nil:
			conn.end()
		}
	}
}

// take moves frames into b if there is a connection to write them to. When the
// queue is empty it retires the writer instead.
func (l *link) take(b *batch, cluster ring.ClusterID) (conn *connection, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 {
		l.writing = false
		if cap(l.queue) > maxIdleQueue {
			l.queue = nil
		}
		return nil, false
	}
	if l.conn == nil {
		return nil, true
	}
	if l.conn.cluster != cluster || l.conn.ctx.Err() != nil {
		l.conn.end()
		l.conn = nil
		return nil, true
	}
	n := 0
	for ; n < len(l.queue) && b.add(l.queue[n]); n++ {
		l.bytes -= l.queue[n].queuedBytes()
	}
	clear(l.queue[:n])
	if n == len(l.queue) {
		l.queue = l.queue[:0]
	} else {
		l.queue = l.queue[n:]
	}
	l.conn.used = true
	return l.conn, true
}

// reconnect makes a connection, or else reports every queued frame.
func (l *link) reconnect() {
	sightings, err := l.dial()
	l.mu.Lock()
	outdated := l.sightings != sightings
	l.mu.Unlock()
	if err != nil && outdated {
		// Only once, for a peer may keep calling us while we cannot call it.
		sightings, err = l.dial()
	}
	if err == nil {
		return
	}

	failure := unreachable(err)
	l.mu.Lock()
	stranded := l.queue
	l.queue, l.bytes = nil, 0
	if l.sightings == sightings && !errors.Is(err, errNoCluster) {
		l.failure, l.retryAt = failure, time.Now().Add(backoff)
	}
	l.mu.Unlock()
	for _, out := range stranded {
		if out.Undelivered != nil {
			out.Undelivered(failure)
		}
		if out.Done != nil {
			out.Done()
		}
	}
}

// dial sets l.conn, and returns the number of sightings before it began.
func (l *link) dial() (uint64, error) {
	ctx, end := context.WithCancel(l.t.ctx)
	l.mu.Lock()
	addr, sightings := l.addr, l.sightings
	l.cancelDial = end
	l.mu.Unlock()
	if addr == "" {
		end()
		return sightings, errNoAddress
	}
	if l.t.ctx.Err() != nil {
		end()
		return sightings, errClosed
	}
	raw, cluster, err := l.t.connectPeer(ctx, addr, Hello{Purpose: forFrames, Lane: l.lane, To: l.to})
	if err != nil {
		end()
		return sightings, err
	}
	conn := &connection{Conn: raw, cluster: cluster, ctx: ctx, end: end}
	l.mu.Lock()
	l.conn = conn
	l.mu.Unlock()
	l.t.readers.Go(func() { l.watch(conn) })
	return sightings, nil
}

func (l *link) found(addr string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sightings++
	l.failure = nil
	if l.addr != addr && l.cancelDial != nil {
		l.cancelDial() // also ends the connection that the dial made
	}
	l.addr = addr
}

func (l *link) hangUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		l.conn.end()
	}
}

// cluster is zero until Serve.
func (t *Transport) cluster() ring.ClusterID {
	select {
	case <-t.serving:
		return t.handlers.Cluster()
	default:
		return 0
	}
}
