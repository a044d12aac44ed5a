package peer

import (
	"context"

	"github.com/kvd/kvd/internal/cluster/wire"
)

// A request that waits for a change can be withdrawn. Both steps are taken on the goroutine that
// brings the messages, and so in their order: a withdrawal that came first would leave the request waiting.

// waitingPoll returns nil unless the message is such a request.
func waitingPoll(m wire.Message) *wire.GetChanges {
	if poll, ok := m.(*wire.GetChanges); ok && poll.Wait > 0 {
		return poll
	}
	return nil
}

// serveUntilWithdrawn is serveApart, with a context that also ends when a StopWaiting has the ticket.
func (h *Hub) serveUntilWithdrawn(r *Request, ticket uint64) {
	withdrawn, withdraw := context.WithCancel(context.Background())
	h.mu.Lock()
	h.waits[ticket] = withdraw
	h.mu.Unlock()
	h.workers.Go(func(running context.Context) {
		defer h.withdraw(ticket)
		defer context.AfterFunc(running, withdraw)()
		r.conclude(h.serve(withdrawn, r))
	})
}

func (h *Hub) withdraw(ticket uint64) {
	h.mu.Lock()
	withdraw := h.waits[ticket]
	delete(h.waits, ticket)
	h.mu.Unlock()
	if withdraw != nil {
		withdraw()
	}
}
