// Package clock keeps a node's hybrid time: never going back, restarts included,
// and never following a wall clock that has jumped away from its peers'.
package clock

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
	"github.com/kvd/kvd/vclock"
)

const (
	// MaxSkew is how far clocks may differ before nodes refuse each other.
	MaxSkew = time.Minute
	// lease is how far ahead of its use time is reserved on disk. A longer one
	// saves syncs, and makes a node wait longer after a crash.
	lease = 500 * time.Millisecond
	// pollEvery is how often Drain and AwaitTrust look at what they wait for.
	pollEvery = 5 * time.Millisecond
)

// Clock is one node's time.
type Clock struct {
	db     *storage.DB
	hybrid vclock.Hybrid
	guard  *guard

	// No operation has begun after ceiling, which is on disk.
	ceiling   atomic.Int64
	reserving tasks.Mutex
	renew     tasks.Signal

	mu       sync.Mutex
	inFlight map[vclock.Time]struct{}
}

// A Source reads a machine's two clocks. The wall clock may jump, as when an operator
// sets it. The monotonic one only measures the time that passes.
type Source func() (wall, monotonic time.Time)

// System is the real Source.
func System() (wall, monotonic time.Time) {
	now := time.Now()
	return now, now
}

// Open resumes the time stored in db.
func Open(ctx context.Context, db *storage.DB, source Source) (*Clock, error) {
	ceiling, err := meta.Load[vclock.Time](db, meta.Clock)
	if err != nil {
		return nil, err
	}
	// Resuming ahead of the wall clock would let this node's writes beat later ones.
	wall, _ := source()
	if ahead := ceiling.Wall().Sub(wall); ahead > 0 && !tasks.Sleep(ctx, min(ahead, lease), nil) {
		return nil, ctx.Err()
	}
	c := &Clock{
		db: db, guard: newGuard(source, ceiling),
		reserving: tasks.NewMutex(), renew: tasks.NewSignal(), inFlight: map[vclock.Time]struct{}{},
	}
	c.hybrid.Raise(ceiling)
	c.ceiling.Store(int64(ceiling))
	return c, nil
}

// Now returns a time after all that the clock has issued or observed.
func (c *Clock) Now() vclock.Time { return c.hybrid.Tick(c.guard.read()) }

// Raise makes later times come after t, which the caller vouches for.
func (c *Clock) Raise(t vclock.Time) {
	c.hybrid.Raise(t)
	c.renewNear(t)
}

// Observe raises the clock to a time from elsewhere, unless that is too far ahead.
func (c *Clock) Observe(t vclock.Time) error {
	if ahead := c.guard.ahead(t); ahead > MaxSkew {
		return fmt.Errorf("its time is %s ahead of this node's; the limit is %s", ahead.Round(time.Second), MaxSkew)
	}
	c.Raise(t)
	return nil
}

// Adopt durably takes on the time of a cluster that the node joins, however far ahead that is.
func (c *Clock) Adopt(ctx context.Context, t vclock.Time) error {
	c.guard.believe(t)
	c.hybrid.Raise(t)
	return c.Reserve(ctx, t)
}

// Begin returns the time at which an operation begins. End must follow.
func (c *Clock) Begin(ctx context.Context) (vclock.Time, error) {
	if err := c.guard.await(ctx); err != nil {
		return 0, err
	}
	began := c.register()
	if err := c.Reserve(ctx, began); err != nil {
		c.End(began)
		return 0, err
	}
	c.renewNear(began)
	return began, nil
}

// TryBegin is Begin if that would not have to wait, which spares the caller a timer.
func (c *Clock) TryBegin() (began vclock.Time, ok bool) {
	if doubted, _ := c.Doubt(); doubted {
		return 0, false
	}
	began = c.register()
	if int64(began) > c.ceiling.Load() {
		c.End(began)
		return 0, false
	}
	c.renewNear(began)
	return began, true
}

func (c *Clock) register() vclock.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	began := c.Now()
	c.inFlight[began] = struct{}{}
	return began
}

// End ends the operation that began at the given time.
func (c *Clock) End(began vclock.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.inFlight, began)
}

// Drain returns once every operation that begins at or before mark has ended.
func (c *Clock) Drain(ctx context.Context, mark vclock.Time) error {
	c.Raise(mark)
	for c.busyAt(mark) {
		if !tasks.Sleep(ctx, pollEvery, nil) {
			return ctx.Err()
		}
	}
	return nil
}

func (c *Clock) busyAt(mark vclock.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for began := range c.inFlight {
		if began <= mark {
			return true
		}
	}
	return false
}

func (c *Clock) renewNear(t vclock.Time) {
	if int64(t.Add(lease/2)) > c.ceiling.Load() {
		c.renew.Notify()
	}
}

// Reserve makes sure that the next start is at a later time than t, which the clock must have reached.
func (c *Clock) Reserve(ctx context.Context, t vclock.Time) error {
	if int64(t) <= c.ceiling.Load() {
		return nil
	}
	if err := c.reserving.Lock(ctx); err != nil {
		return err
	}
	defer c.reserving.Unlock()
	if int64(t) <= c.ceiling.Load() {
		return nil
	}
	ceiling := c.Now().Add(lease)
	if err := meta.Save(ctx, c.db, meta.Clock, ceiling); err != nil {
		return err
	}
	c.ceiling.Store(int64(ceiling))
	return nil
}

// Renew reserves time ahead of need, so that busy nodes never wait for it, until ctx ends.
func (c *Clock) Renew(ctx context.Context) {
	for {
		select {
		case <-c.renew:
			_ = c.Reserve(ctx, c.Now().Add(lease/2)) // Begin reports a failure
		case <-ctx.Done():
			return
		}
	}
}

// Close gives back the time reserved, so that the next start need not wait for
// it. Nothing may use the clock afterwards.
func (c *Clock) Close(ctx context.Context) error {
	if now := c.Now(); int64(now) < c.ceiling.Load() {
		return meta.Save(ctx, c.db, meta.Clock, now)
	}
	return nil
}
