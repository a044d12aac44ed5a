package transport

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/ring"
)

const (
	// backoff is how long Sends fail without a dial after a dial has failed.
	backoff = 250 * time.Millisecond
	// A link is crowded when a frame finds a writer at work, or follows another within crowdedWithin.
	// It then leaves the next crowdedFor writes to a goroutine, so that frames can share them.
	crowdedWithin = 30 * time.Microsecond
	crowdedFor    = 16
	// urgentRoom is how many times a queue's limits apply to urgent frames. Only a peer
	// that goes on sending requests, and has long stopped reading, can reach that.
	urgentRoom = 4
)

// link is the queue of one lane to one peer. It has a writer only while frames
// are queued, and a frame leaves the queue once: to be written or reported.
type link struct {
	t    *Transport
	to   ring.NodeID
	lane Lane

	mu            sync.Mutex
	addr          string // empty once the peer is forgotten
	queue         []*batch
	frames, bytes int // in the queue
	writing       bool
	crowded       int
	wroteAtOnce   time.Time
	conn          *connection
	cancelDial    context.CancelFunc
	sightings     uint64 // signs of life, any of which outdates a dial begun before it
	failure       error  // what Sends get until retryAt
	retryAt       time.Time
}

func (l *link) enqueue(out Outgoing) error {
	idle, quiet, err := l.add(out)
	switch {
	case quiet:
		l.writeAtOnce()
	case idle:
		l.t.writers.Go(l.write)
	}
	return err
}

// add queues a frame. If the link was idle, the caller must give it a writer, and if it was quiet too, may be that itself.
func (l *link) add(out Outgoing) (idle, quiet bool, err error) {
	limits := l.lane.limits()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil && time.Now().Before(l.retryAt) {
		return false, false, l.failure
	}
	if out.Urgent {
		limits.queuedFrames, limits.queuedBytes = urgentRoom*limits.queuedFrames, urgentRoom*limits.queuedBytes
	}
	if l.frames >= limits.queuedFrames || l.bytes >= limits.queuedBytes {
		return false, false, ErrQueueFull
	}
	if len(l.queue) == 0 || !l.queue[len(l.queue)-1].fits(out) {
		l.queue = append(l.queue, newBatch())
	}
	l.queue[len(l.queue)-1].add(out)
	l.frames, l.bytes = l.frames+1, l.bytes+out.queuedBytes()

	idle, l.writing, l.failure = !l.writing, true, nil
	if !idle || l.crowded == 0 && time.Since(l.wroteAtOnce) < crowdedWithin {
		l.crowded = crowdedFor
	}
	l.crowded = max(0, l.crowded-1)
	return idle, idle && l.crowded == 0, nil
}

// writeAtOnce is write on the sender's goroutine, which spares a lone frame the wait for another thread.
// It leaves whatever would block to a writer.
func (l *link) writeAtOnce() {
	b, conn := l.take()
	if b == nil || !b.tryWrite(conn.Conn) {
		l.t.writers.Go(func() {
			l.send(b, conn)
			l.write()
		})
		return
	}
	b.release()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wroteAtOnce, l.writing = time.Now(), len(l.queue) > 0
	if l.writing {
		l.t.writers.Go(l.write)
	}
}

// write empties the queue.
func (l *link) write() {
	for {
		// Whatever else is ready to run may be about to send, and then shares the write.
		runtime.Gosched()
		if l.retire() {
			return
		}
		l.send(l.take())
	}
}

// retire ends the writer's turn if the queue is empty, and reports whether it did.
func (l *link) retire() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writing = len(l.queue) > 0
	return !l.writing
}

// take removes the first batch from the queue, which must have one. It returns nil if there is no connection to write that to.
func (l *link) take() (*batch, *connection) {
	cluster := l.t.cluster()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil && (l.conn.cluster != cluster || l.conn.ctx.Err() != nil) {
		l.conn.end()
		l.conn = nil
	}
	if l.conn == nil {
		return nil, nil
	}
	b := l.queue[0]
	l.queue = slices.Delete(l.queue, 0, 1)
	l.frames, l.bytes = l.frames-b.frames, l.bytes-b.queuedBytes
	l.conn.used = true
	return b, l.conn
}

// send writes what take has returned, or else reconnects.
func (l *link) send(b *batch, conn *connection) {
	if b == nil {
		l.reconnect()
		return
	}
	if b.writeTo(conn) != nil {
		conn.end()
	}
	b.release()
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
	l.queue, l.frames, l.bytes = nil, 0, 0
	if l.sightings == sightings && !errors.Is(err, errNoCluster) {
		l.failure, l.retryAt = failure, time.Now().Add(backoff)
	}
	l.mu.Unlock()
	for _, b := range stranded {
		for _, undelivered := range b.undelivered {
			undelivered(failure)
		}
		b.release()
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
	l.t.connected.Notify()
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
