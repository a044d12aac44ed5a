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
// finish, and the replicas would do all their work for nothing. If the env is hurried it only returns nil.
func (c *Coordinator) reserve(ctx context.Context, e *env, bytes int) wire.Message {
	if e.hurried {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, e.deadline.Add(-min(e.limit-e.elapsed, transferTime(bytes))/2))
	defer cancel()
	if err := c.memory.Reserve(ctx, &e.memory, bytes); err != nil {
		return wire.Refuse(wire.Busy, "%v", err)
	}
	return &wire.OK{}
}

// keep hands the caller the memory that a finished get's result still takes.
func (g *get) keep(e *env, to *budget.Reservation) {
	// A merge of answers that differ may refer to all of them.
	if g.writeBack == nil {
		e.memory.Shrink(g.ask.MaxBytes)
	}
	e.memory.MoveTo(to)
}
