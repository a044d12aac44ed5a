// Package tasks is how a node's goroutines start, wait and stop.
package tasks

import (
	"context"
	"sync"
	"time"
)

// Impatient has ended, so a call that is given it fails if it would have to wait.
var Impatient = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// A Group owns goroutines: Stop cancels them and waits.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.RWMutex // orders Go against Stop
	wg     sync.WaitGroup
}

// NewGroup returns an empty group.
func NewGroup() *Group {
	g := &Group{}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Go runs f, unless the group has been stopped. It reports whether it did.
func (g *Group) Go(f func(context.Context)) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.wg.Go(func() { f(g.ctx) })
	return true
}

// Stopped reports whether Stop has been called.
func (g *Group) Stopped() bool { return g.ctx.Err() != nil }

// Stop cancels the goroutines and waits for them.
func (g *Group) Stop() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.wg.Wait()
}

// A Mutex is a lock that may be held across disk or network: waiting for it can
// be cancelled, and does not stop simulated time.
type Mutex chan struct{}

// NewMutex returns a free mutex.
func NewMutex() Mutex { return make(Mutex, 1) }

// Lock waits for the mutex. If that is free, it does not look at ctx.
func (m Mutex) Lock(ctx context.Context) error {
	select {
	case m <- struct{}{}:
		return nil
	default:
	}
	select {
	case m <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Unlock frees the mutex.
func (m Mutex) Unlock() { <-m }

// Do runs f while holding the mutex.
func (m Mutex) Do(ctx context.Context, f func() error) error {
	if err := m.Lock(ctx); err != nil {
		return err
	}
	defer m.Unlock()
	return f()
}

// Barrier waits until whoever holds the mutex now has released it.
func (m Mutex) Barrier(ctx context.Context) error { return m.Do(ctx, func() error { return nil }) }

// A Signal wakes one worker. Notifications that come while it is awake count as one.
type Signal chan struct{}

// NewSignal returns a silent signal.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep waits for d, or until wake (which may be nil) fires. It reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// A Backoff gives waits that double from Min to Max.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the next wait.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(b.Min, 2*b.last), b.Max)
	return b.last
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.last = 0 }
