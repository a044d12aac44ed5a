package clock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/vclock"
)

const (
	// maxJump is the largest step of the wall clock that is followed without asking peers.
	maxJump = 5 * time.Second
	// recheckEvery is how often peers are asked while the wall clock is in doubt.
	recheckEvery = time.Second
)

// A guard follows the wall clock while it moves smoothly. After a jump it counts
// on from the last trusted reading, until the peers have been asked.
type guard struct {
	source Source
	jumped tasks.Signal

	mu        sync.Mutex
	trusted   vclock.Time
	trustedAt time.Time // monotonic
	// peak is the latest reading that was ever trusted.
	peak vclock.Time
	// verdict is nil while the wall clock is trusted, and closed once peers have been asked.
	verdict chan struct{}
	wrong   error
}

// newGuard starts from the last time stored. To a node, time spent stopped looks like a jump.
func newGuard(source Source, stored vclock.Time) *guard {
	g := &guard{source: source, jumped: tasks.NewSignal(), trusted: stored, peak: stored}
	g.trustedAt = g.monotonic()
	if stored == 0 {
		g.trusted = g.raw()
	}
	return g
}

func (g *guard) raw() vclock.Time {
	wall, _ := g.source()
	return vclock.Time(wall.UnixNano())
}

func (g *guard) monotonic() time.Time {
	_, monotonic := g.source()
	return monotonic
}

func (g *guard) read() vclock.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.readLocked()
}

func (g *guard) readLocked() vclock.Time {
	reading, at := g.source()
	wall, expected := vclock.Time(reading.UnixNano()), g.trusted.Add(at.Sub(g.trustedAt))
	if time.Duration(wall-expected).Abs() <= maxJump {
		g.trust(wall, at)
		return wall
	}
	if g.verdict == nil {
		g.verdict = make(chan struct{})
		g.jumped.Notify()
	}
	return expected
}

// ahead returns how far t is past the latest time that this node has had reason to
// believe. If all clocks are set back, hybrid time stays there, and must not be refused.
func (g *guard) ahead(t vclock.Time) time.Duration {
	g.mu.Lock()
	peak := g.peak
	g.mu.Unlock()
	if t > peak.Add(MaxSkew) {
		peak = max(peak, g.read())
	}
	return time.Duration(max(t, peak) - peak)
}

func (g *guard) believe(t vclock.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.peak = max(g.peak, t)
}

func (g *guard) trust(wall vclock.Time, at time.Time) {
	g.release()
	g.peak = max(g.peak, wall)
	g.trusted, g.trustedAt, g.verdict, g.wrong = wall, at, nil, nil
}

// release lets go those who await the verdict.
func (g *guard) release() {
	if g.verdict == nil {
		return
	}
	select {
	case <-g.verdict:
	default:
		close(g.verdict)
	}
}

func (g *guard) doubt() (verdict <-chan struct{}, wrong error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.readLocked()
	return g.verdict, g.wrong
}

// await waits for the verdict on a jump, and fails if it is that the clock is wrong.
func (g *guard) await(ctx context.Context) error {
	verdict, _ := g.doubt()
	if verdict == nil {
		return nil
	}
	select {
	case <-verdict:
		_, wrong := g.doubt()
		return wrong
	case <-ctx.Done():
		return ctx.Err()
	}
}

// judge takes how far each peer that answered is ahead of the wall clock.
func (g *guard) judge(offsets []time.Duration, peers int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.release()
	far := slices.DeleteFunc(slices.Clone(offsets), func(d time.Duration) bool { return d.Abs() <= MaxSkew })
	switch {
	case len(offsets) == 0 && peers > 0:
		// Nobody can tell. Keep counting from the trusted reading, which poisons nothing.
	case 2*len(far) <= len(offsets):
		g.trust(g.raw(), g.monotonic())
	default:
		slices.Sort(far)
		offset := far[len(far)/2]
		// Hybrid time never goes back, so only a majority of all members may move it.
		if 2*len(far) > peers+1 {
			g.trusted, g.trustedAt = g.raw().Add(offset), g.monotonic()
			g.peak = max(g.peak, g.trusted)
		}
		g.wrong = Dispute{offset.Abs().Round(time.Second)}
	}
}

// A Dispute is the error of a clock that its peers contradict.
type Dispute struct{ Apart time.Duration }

// Error says what that means for requests.
func (d Dispute) Error() string {
	return fmt.Sprintf("this node's clock is %s away from its peers'; it takes no requests until the clock is set right", d.Apart)
}

// A Survey asks peers how far their wall clocks are ahead of this node's. It
// returns the answers, and how many peers there are.
type Survey func(context.Context) (offsets []time.Duration, peers int)

// Watch checks each jump of the wall clock with a survey, until ctx ends.
func (c *Clock) Watch(ctx context.Context, survey Survey, log *slog.Logger) {
	var reported error
	for {
		verdict, wrong := c.guard.doubt()
		if verdict != nil {
			before := c.guard.raw()
			start := c.guard.monotonic()
			offsets, peers := survey(ctx)
			// Offsets from before a second jump say nothing about the clock after it.
			if (time.Duration(c.guard.raw()-before) - c.guard.monotonic().Sub(start)).Abs() > maxJump {
				continue
			}
			c.guard.judge(offsets, peers)
			_, wrong = c.guard.doubt()
		}
		if wrong != nil && reported == nil {
			log.Error("the clock is wrong", "err", wrong)
		} else if wrong == nil && reported != nil {
			log.Info("the clock is right again")
		}
		reported = wrong
		if !tasks.Sleep(ctx, recheckEvery, c.guard.jumped) {
			return
		}
	}
}

// Wall returns the wall clock's reading, trusted or not.
func (c *Clock) Wall() vclock.Time { return c.guard.raw() }

// Await waits until a jump of the wall clock, if there was one, has been checked.
// It returns why the node must not coordinate, if so.
func (c *Clock) Await(ctx context.Context) error { return c.guard.await(ctx) }

// AwaitTrust waits until the wall clock is being followed. Without that the
// node's time is safe, but may be far behind.
func (c *Clock) AwaitTrust(ctx context.Context) error {
	for {
		if doubted, wrong := c.Doubt(); !doubted || wrong != nil {
			return wrong
		}
		if !tasks.Sleep(ctx, pollEvery, nil) {
			return errors.New("no peer has confirmed this node's clock since it jumped or the node started")
		}
	}
}

// Doubt reports whether the wall clock is not being followed, and if peers
// contradict it, how.
func (c *Clock) Doubt() (doubted bool, wrong error) {
	verdict, wrong := c.guard.doubt()
	return verdict != nil, wrong
}
