package peer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/wire"
)

const (
	// maxHandlers and maxHandlerBytes bound the requests of one quota that are
	// being handled. One request may pass the byte bound when it is alone.
	maxHandlers     = 8192
	maxHandlerBytes = 64 << 20

	// The memory for large replies, from before a record is read until it has been sent.
	mediumReplyMemory = 16 << 20
	largeReplyMemory  = 72 << 20
	// maxReplyWait bounds the wait for that memory, so that requests whose senders have given up do not pile up.
	maxReplyWait = 10 * time.Second
)

// A quota bounds the requests of one kind that are being handled. The excess is refused.
type quota struct{ count, bytes atomic.Int64 }

func (q *quota) take(size int) bool {
	count, bytes := q.count.Add(1), q.bytes.Add(int64(size))
	if count > maxHandlers || bytes > maxHandlerBytes && bytes > int64(size) {
		q.give(size)
		return false
	}
	return true
}

func (q *quota) give(size int) {
	q.count.Add(-1)
	q.bytes.Add(-int64(size))
}

// quotas keeps each kind of request from crowding out the others.
type quotas struct {
	byClass [wire.Basic + 1]quota
	// These take the requests for clients that are not single and small. Large forwards are
	// apart from large stores, because each forward waits for stores on other nodes.
	bulk, largeStores, largeForwards quota
	// polls takes those of the feeds' readers that wait for a change.
	polls quota
}

func (q *quotas) of(m wire.Message, size int) *quota {
	_, forward := m.(*wire.Forward)
	_, propose := m.(*wire.Propose)
	switch class := wire.ClassOf(m); {
	case waitingPoll(m) != nil:
		return &q.polls
	case class == wire.Data && size > budget.Small && (forward || propose):
		return &q.largeForwards
	case class == wire.Data && size > budget.Small:
		return &q.largeStores
	case class == wire.Data && wire.IsBulk(m):
		return &q.bulk
	default:
		return &q.byClass[class]
	}
}

// reserveReply waits for the memory that the reply to a request may take, if that is large.
func (h *Hub) reserveReply(ctx context.Context, r *Request) (*budget.Reservation, error) {
	bytes := wire.MaxReply(r.Body)
	// What this node reads for itself is not copied, and its coordinator has reserved the memory.
	_, read := r.Body.(*wire.Read)
	_, prepare := r.Body.(*wire.PrepareKey)
	if bytes <= budget.Small || (read || prepare) && r.from == h.cfg.Self {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxReplyWait)
	defer cancel()
	memory := new(budget.Reservation)
	if err := h.replyMemory.Reserve(ctx, memory, bytes); err != nil {
		return nil, wire.Refuse(wire.Busy, "%v", err)
	}
	return memory, nil
}
