package service

import (
	"context"
	"sync"
	"time"

	"github.com/kvd/kvd/object"
)

const (
	// updatesAtOnce is how many updates of one value a node writes at a time.
	updatesAtOnce = 2
	// longestWait bounds the wait for a turn, so that slow updates cost the others little.
	longestWait = 100 * time.Millisecond
)

// turns makes the updates of a busy value wait here, where that is cheap. Each write carries all the
// updates that have yet to be folded, and the more are under way, the more pile up during a fold.
type turns struct {
	mu    sync.Mutex
	byKey map[object.Key]*line
}

type line struct {
	writing chan struct{}
	// updates counts those that write or wait.
	updates int
}

// take waits for a turn, though for no longer than patience, and returns what ends it.
func (t *turns) take(ctx context.Context, key object.Key, patience time.Duration) (end func()) {
	l := t.count(key, 1)
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case l.writing <- struct{}{}:
		return func() {
			<-l.writing
			t.count(key, -1)
		}
	case <-timer.C:
	case <-ctx.Done():
	}
	return func() { t.count(key, -1) }
}

func (t *turns) count(key object.Key, change int) *line {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.byKey[key]
	if l == nil {
		l = &line{writing: make(chan struct{}, updatesAtOnce)}
		t.byKey[key] = l
	}
	if l.updates += change; l.updates == 0 {
		delete(t.byKey, key)
	}
	return l
}
