package failover

import (
	"context"
	"math/rand/v2"
	"time"
)

// A pause follows each round of failures on all nodes, and doubles.
const (
	firstPause   = 25 * time.Millisecond
	longestPause = time.Second
)

// A Backoff paces the tries of one job.
type Backoff struct {
	// Nodes is how many tries make a round.
	Nodes int
	// RetryFor is how long after a failure new tries may begin, if none makes progress.
	RetryFor time.Duration

	failures     int
	firstFailure time.Time
}

// Progress says that the last try got something done, which renews the time for retries.
func (b *Backoff) Progress() { b.failures = 0 }

// Retry says that the last try failed, and reports whether to make another,
// after a pause if one is due. Every node gets a try, however long that takes.
func (b *Backoff) Retry(ctx context.Context) bool {
	if b.failures == 0 {
		b.firstFailure = time.Now()
	}
	b.failures++
	rounds := b.failures / b.Nodes
	if ctx.Err() != nil || rounds > 0 && time.Since(b.firstFailure) >= b.RetryFor {
		return false
	}
	if b.failures%b.Nodes != 0 {
		return true
	}
	pause := min(firstPause<<min(rounds-1, 16), longestPause)
	select {
	case <-time.After(pause/2 + rand.N(pause/2)):
		return true
	case <-ctx.Done():
		return false
	}
}
