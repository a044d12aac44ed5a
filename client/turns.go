package client

import (
	"context"
	"sync"
	"time"
)

// shortestTurn is far more than a read and a write take.
const shortestTurn = time.Second

// turns has the goroutines that update one key do so one after another, in the order in
// which they came. If n of them raced instead, they would make about n*n/2 attempts, and a
// slow one might never win.
//
// A turn is not a lock, and correctness never rests on it. It ends by itself when its time
// is up, so a function that blocks, or that calls Update, cannot hold up the others for good.
type turns struct {
	mu    sync.Mutex
	lines map[Key]*line
}

// A line exists for as long as some goroutine has or awaits a turn at its key.
type line struct {
	// taken is full during a turn. Goroutines that wait to send are served first come, first served.
	taken   chan struct{}
	members int
}

// take waits for a turn that lasts for at most limit, and returns the function that ends it sooner.
func (t *turns) take(ctx context.Context, key Key, limit time.Duration) (end func(), err error) {
	l := t.join(key)
	select {
	case l.taken <- struct{}{}:
	case <-ctx.Done():
		t.leave(key, l)
		return nil, ctx.Err()
	}
	pass := sync.OnceFunc(func() {
		<-l.taken
		t.leave(key, l)
	})
	timer := time.AfterFunc(limit, pass)
	return func() {
		timer.Stop()
		pass()
	}, nil
}

func (t *turns) join(key Key) *line {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.lines[key]
	if l == nil {
		l = &line{taken: make(chan struct{}, 1)}
		t.lines[key] = l
	}
	l.members++
	return l
}

func (t *turns) leave(key Key, l *line) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.members--
	if l.members == 0 {
		delete(t.lines, key)
	}
}
