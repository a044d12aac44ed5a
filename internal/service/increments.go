package service

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
)

// increments joins those that reach a counter while this node is writing an earlier one, and writes their
// sum next. Each write carries all the updates that have yet to be folded, so a hot counter needs few of them.
type increments struct {
	mu sync.Mutex
	// next has an entry for each write under way. That is the sum which waits for it, or nil.
	next map[counterWrite]*sum
}

// A counterWrite is what increments must share to be joined.
type counterWrite struct {
	key          object.Key
	quorums      coordinator.Quorums
	ttl, timeout time.Duration
	bulk, keyed  bool
}

type sum struct {
	amount int64
	// turn is closed when the sum is to be written, and done when written and err are the outcome of its carrier.
	turn, done chan struct{}
	carrier    *Pending
	written    Written
	err        error
}

// canJoin leaves out an increment with a client's key, which needs a receipt of its own, and one that could make a sum overflow.
func canJoin(update Update) bool {
	op, clientsKey := update.Op, update.IdempotencyKey != "" && !update.Repeatable
	return op.Kind == datatype.Counter && !clientsKey && op.Increment >= math.MinInt32 && op.Increment <= math.MaxInt32
}

// add also returns the write that carried the increment.
func (in *increments) add(ctx context.Context, p *Pending, amount int64, start time.Time) (Written, *Pending, error) {
	w := counterWrite{p.write.Key, p.write.Quorums, p.write.TTL, p.write.Timeout, p.write.Bulk, p.write.Keyed}
	s, first := in.join(w, amount)
	switch {
	case s == nil:
		defer in.end(w)
		written, err := p.runUpdate(ctx, start)
		return written, p, err
	case first:
		<-s.turn // the write before began earlier, and so ends in time
		all := *p
		change, _ := datatype.NewUpdate(datatype.Op{Kind: datatype.Counter, Increment: s.amount}, 0)
		all.write.Content = change.Content()
		s.carrier = &all
		s.written, s.err = all.runUpdate(context.WithoutCancel(ctx), start)
		close(s.done)
		in.end(w)
	}
	if w.keyed {
		ctx = context.WithoutCancel(ctx) // a repeat needs the carrier, which ends in time
	}
	select {
	case <-s.done:
	case <-ctx.Done():
		return Written{ID: p.write.ID, Key: w.key}, nil, &Error{Kind: Unavailable, Cause: ctx.Err().Error(), MayHaveApplied: true}
	}
	if refusal, ok := errors.AsType[*coordinator.Error](s.err); ok && refusal.Reason == coordinator.OverLimit && !refusal.MayHaveApplied {
		written, err := p.runUpdate(ctx, start) // this one may fit
		return written, p, err
	}
	written := s.written
	written.ID = p.write.ID
	return written, s.carrier, s.err
}

// join returns nil if no write is under way, and the caller is to make its own. The first to join a sum writes it.
func (in *increments) join(w counterWrite, amount int64) (s *sum, first bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	s, busy := in.next[w]
	if first = busy && s == nil; first {
		s = &sum{turn: make(chan struct{}), done: make(chan struct{})}
	}
	if busy {
		s.amount += amount
	}
	in.next[w] = s
	return s, first
}

// end ends the write under way, and starts the next.
func (in *increments) end(w counterWrite) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if s := in.next[w]; s != nil {
		in.next[w] = nil
		close(s.turn)
	} else {
		delete(in.next, w)
	}
}
