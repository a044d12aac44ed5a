package coordinator

import (
	"context"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/wire"
)

// The memory that a node's requests may hold for large records, from before a replica is
// asked for one until the client has been sent it. The second figure has room for the two
// copies that a majority read takes of a key at the default limit on siblings.
const (
	mediumMemory = 32 << 20
	largeMemory  = 144 << 20
)

// reserve waits for so many bytes of memory. It gives up somewhat before the request's time
// is up. Otherwise, under overload, each request would get its turn just too late to
// finish, and the replicas would do all their work for nothing.
func (c *Coordinator) reserve(ctx context.Context, s *env, bytes int) wire.Message {
	left := s.limit - s.now
	ctx, cancel := context.WithTimeout(ctx, left-min(left/2, transferTime(bytes)/2))
	defer cancel()
	if err := c.memory.Reserve(ctx, &s.memory, bytes); err != nil {
		return wire.Refuse(wire.Busy, "%v", err)
	}
	return &wire.OK{}
}

// mint gives a write its dot at the local replica. If the value or the key's record is
// large, it first reserves memory, which the request holds until it has replicated the copy.
func (c *Coordinator) mint(ctx context.Context, s *env, w *wire.Write) wire.Message {
	ctx, cancel := context.WithTimeout(ctx, s.limit-s.now)
	defer cancel()
	s.memory.Release()
	for size := w.Sibling.Content.Size(); ; {
		maxBytes := budget.Small
		if size > budget.Small {
			maxBytes = budget.WithSlack(size)
			if reply := c.reserve(ctx, s, budget.WriteCopies*maxBytes); refused(reply) {
				return reply
			}
		}
		minted, err := c.cfg.Mint(ctx, w, maxBytes)
		if err == nil {
			return &wire.Found{Copy: minted}
		}
		refusal := wire.AsRefusal(err)
		if refusal.Code != wire.TooLarge {
			return refusal
		}
		size = refusal.Size
	}
}

// keep hands the caller the memory that a finished get's result still takes.
func (g *get) keep(s *env, to *budget.Reservation) {
	// A merge of answers that differ may refer to all of them.
	if g.writeBack == nil {
		s.memory.Shrink(g.ask.MaxBytes)
	}
	s.memory.MoveTo(to)
}
