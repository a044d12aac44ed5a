package tasks

import (
	"context"
	"sync"
	"time"
)

// A Limit is context.WithDeadline for work that seldom has to wait: it starts no
// timer until somebody asks whether it is done. Stop must follow.
type Limit struct {
	context.Context
	At time.Time

	start  sync.Once
	timed  context.Context
	cancel context.CancelFunc
}

func (l *Limit) started() context.Context {
	l.start.Do(func() { l.timed, l.cancel = context.WithDeadline(l.Context, l.At) })
	return l.timed
}

// Deadline implements context.Context.
func (l *Limit) Deadline() (time.Time, bool) { return l.started().Deadline() }

// Done implements context.Context.
func (l *Limit) Done() <-chan struct{} { return l.started().Done() }

// Err implements context.Context.
func (l *Limit) Err() error { return l.started().Err() }

// Stop frees the timer, once nothing uses the limit any more.
func (l *Limit) Stop() {
	if l.cancel != nil {
		l.cancel()
	}
}
