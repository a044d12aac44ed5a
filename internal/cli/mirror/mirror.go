// Package mirror keeps a bucket, the target, equal to another, the source.
//
// It follows the change feeds of both. An event of the source says what a key should hold,
// and the mirror writes that to the target. An event of the target says what a key does hold,
// and the mirror checks that against the source.
//
// The second feed is what makes the writes safe. Say that a put of v1 waits in the socket of a
// frozen node, the mirror is killed, the source deletes the key, and a new mirror finds the key absent
// on both sides. When the node wakes, the put brings v1 back. No condition could stop it, since the key
// is just as absent as when the put was sent, and the source has nothing more to report. But the
// target reports the key, and the mirror deletes it. So whatever changes a key on either side, and however late, the key is compared afterwards.
//
// It also makes a comparison of the whole buckets trivial: both feeds begin again, with every key.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cli/exact"
)

// retryAfter is the pause after a failure, beyond the clients' own retries.
const retryAfter = time.Second

// A Side is a bucket, and the client that reaches it.
type Side struct {
	Client *client.Client
	Bucket client.Bucket
}

// Config describes a mirror.
type Config struct {
	Source, Target Side
	// State is what an earlier run gave to Save, or nil for a new mirror.
	State *State
	// Save returns once it has stored the state durably.
	Save func(State) error
	// Force lets a new mirror take over a target that holds keys.
	Force bool
	// Once ends the run when it has caught up, or at its first failure.
	Once   bool
	Report Reporter
}

// A Reporter hears how a mirror is doing, on the goroutine of Run.
type Reporter interface {
	Status(Status)
	// Note is something that the operator should know. It may hold any text.
	Note(text string)
}

// A Status says how far a mirror has got. Its counts are of keys, and of this run.
type Status struct {
	// AsOf is a time on the source's clocks. The target has every change that was acknowledged
	// before it, except to the keys that it has refused. It is zero until the first copy is whole.
	AsOf time.Time
	// Comparing says that every key is being compared, as at first and after a gap in a feed.
	Comparing bool
	// Written and Deleted follow the source's feed.
	Written, Deleted int64
	// Repaired were found wrong through the target's feed, and written or deleted for that.
	Repaired int64
	// Refused is how many keys differ now because the target does not take them.
	Refused int
	// Failure is why the mirror is held up, or nil.
	Failure error
}

// A TargetError is a failure of a call to the target, rather than to the source.
type TargetError struct{ Err error }

func (e TargetError) Error() string { return "on the target: " + e.Err.Error() }

// Unwrap returns the client's error.
func (e TargetError) Unwrap() error { return e.Err }

// A side also knows which of the two it is.
type side struct {
	Side
	isTarget bool
}

func (s side) String() string {
	if s.isTarget {
		return "the target"
	}
	return "the source"
}

// blame says on which side a call has failed, if it has.
func (s side) blame(err error) error {
	switch {
	case err == nil:
		return nil
	case s.isTarget:
		return TargetError{err}
	}
	return fmt.Errorf("on the source: %w", err)
}

type mirror struct {
	cfg            Config
	source, target side
	// state is ahead of what has been saved. It is nil until a new mirror has claimed its target.
	state   *State
	savedAt time.Time
	status  Status
	// named holds the refused keys that this run has reported.
	named map[string]bool
	// reached is set once both sides have answered, in this run or an earlier one. Before
	// that, a failure is more likely a wrong URL than an outage, and so ends the run.
	reached bool
}

// Run mirrors until ctx ends, and then returns nil. It outlasts outages of either
// side, and fails only on what an operator must put right, such as a revoked token.
func Run(ctx context.Context, cfg Config) error {
	cfg.Source.Client, cfg.Target.Client = exact.AtMajority(cfg.Source.Client), exact.AtMajority(cfg.Target.Client)
	m := &mirror{cfg: cfg, source: side{cfg.Source, false}, target: side{cfg.Target, true}, named: map[string]bool{}}
	if cfg.State != nil {
		m.state, m.reached = new(cfg.State.clone()), true
		if err := m.checkNames(); err != nil {
			return err
		}
		if m.state.Phase == Stopped {
			return errSourceLost
		}
	}
	err := m.persist(ctx)
	if ctx.Err() != nil && !cfg.Once {
		err = nil
	}
	if m.savedAt.IsZero() { // the state may be another mirror's
		return err
	}
	return errors.Join(err, m.save())
}

// persist starts one pass after another, each from where the last had got to.
func (m *mirror) persist(ctx context.Context) error {
	for {
		m.report()
		err := m.attempt(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case sourceLost(err) && m.state != nil:
			m.state.Phase = Stopped
			return errors.Join(errSourceLost, m.save())
		case errors.Is(err, client.ErrGone): // the next attempt finds that too, and compares afresh
		case m.reached && !m.cfg.Once && transient(err):
			m.status.Failure = err
			m.report()
		default:
			return err
		}
		if !tasks.Sleep(ctx, retryAfter, nil) {
			return ctx.Err()
		}
	}
}

func (m *mirror) attempt(ctx context.Context) error {
	if m.state == nil {
		if err := m.claim(ctx); err != nil {
			return err
		}
	}
	if err := m.checkCursors(ctx); err != nil {
		return err
	}
	if err := m.refit(ctx); err != nil {
		return err
	}
	if err := m.save(); err != nil {
		return err
	}
	return m.follow(ctx)
}

// transient reports whether a call may succeed later with nothing changed on this machine.
func transient(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return ok && (e.Status < http.StatusBadRequest || e.Status >= http.StatusInternalServerError || failover.Transient(e.Status))
}

func hasStatus(err error, status int) bool {
	e, ok := errors.AsType[*client.Error](err)
	return ok && e.Status == status
}

func (m *mirror) save() error {
	if err := m.cfg.Save(m.state.clone()); err != nil {
		return fmt.Errorf("cannot save the mirror's state: %w", err)
	}
	m.savedAt = time.Now()
	return nil
}

func (m *mirror) report() {
	if m.state != nil {
		m.status.AsOf, m.status.Comparing, m.status.Refused = m.state.AsOf, m.state.Phase != Following, len(m.state.Refused)
		m.cfg.Report.Status(m.status)
	}
}

func (m *mirror) notef(format string, args ...any) { m.cfg.Report.Note(fmt.Sprintf(format, args...)) }
