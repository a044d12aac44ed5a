package handoff

import (
	"context"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
)

const (
	// leastRate is the bytes per second below which giving way to clients never takes exchanges.
	leastRate = 1 << 20
	// restFactor allows for what a batch costs after it is over, in checkpoints and compactions.
	restFactor = 4
)

// A pacer spaces out a node's batches, of all exchanges together, so that one at
// most is under way, and that for a quarter of the time.
type pacer struct {
	mu   sync.Mutex
	next time.Time
}

// rest follows a batch that clients' requests had to share the node with.
func (p *pacer) rest(ctx context.Context, size int, took time.Duration) error {
	p.mu.Lock()
	wait := max(0, time.Until(p.next)) + min(restFactor*took, time.Duration(size)*time.Second/leastRate)
	p.next = time.Now().Add(wait)
	p.mu.Unlock()
	tasks.Sleep(ctx, wait, nil)
	return ctx.Err()
}

// throttle keeps to the operator's limit.
func (s *Service) throttle(ctx context.Context, size int) error {
	for burst := s.limiter.Burst(); size > 0 && burst > 0; size -= burst {
		if err := s.limiter.WaitN(ctx, min(size, burst)); err != nil {
			return err
		}
	}
	return nil
}
