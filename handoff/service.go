// Package handoff is all the data that moves in the background: exchanges between
// replicas, and the moves, repair, hints and sweeps that are built on them. Each
// job has a file, and is a plain loop that is safe to interrupt at any point.
package handoff

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vnode"
)

// proposeTimeout bounds one try at having a step agreed. Its job tries again.
const proposeTimeout = 5 * time.Second

// Config is what the jobs run on.
type Config struct {
	DB        *storage.DB
	Hub       *peer.Hub
	Consensus *membership.Consensus
	Host      *vnode.Host
	Clock     *clock.Clock
	Witness   *witness.Log
	Random    *rand.Rand
	Tasks     *tasks.Group
	Log       *slog.Logger
	// Forked stops the node: it is an old copy that has gone on as a cluster of its own.
	Forked func()

	RetryWindow, SweepInterval time.Duration
	// TransferRate bounds the bytes per second that exchanges fetch; 0 does not.
	TransferRate int64
}

// A Service runs one node's background jobs.
type Service struct {
	cfg     Config
	self    ring.NodeID
	pacer   pacer
	limiter *rate.Limiter
	memory  *budget.Budget

	repairDue, hintsDue, catchUpDue tasks.Signal
	ownersChanged                   atomic.Bool

	catchUpStall atomic.Pointer[error]

	moves  moves
	sweeps sweeps

	moved, repaired, delivered atomic.Int64
}

// Counts says how much the jobs have done since the node started.
type Counts struct{ MovedBytes, RepairedBytes, HintsDelivered int64 }

// Counts returns the totals.
func (s *Service) Counts() Counts {
	return Counts{MovedBytes: s.moved.Load(), RepairedBytes: s.repaired.Load(), HintsDelivered: s.delivered.Load()}
}

// New returns a service whose jobs have not started.
func New(cfg Config) *Service {
	s := &Service{
		cfg: cfg, self: cfg.Hub.Self(), limiter: rate.NewLimiter(rate.Inf, 0), memory: budget.New(mediumPullMemory, largePullMemory),
		repairDue: tasks.NewSignal(), hintsDue: tasks.NewSignal(), catchUpDue: tasks.NewSignal(),
	}
	if cfg.TransferRate > 0 {
		s.limiter = rate.NewLimiter(rate.Limit(cfg.TransferRate), int(max(1, cfg.TransferRate/10)))
	}
	s.moves.advanced = tasks.NewSignal()
	s.moves.reset()
	s.loadTally()
	return s
}

// Start runs the jobs until Tasks is stopped. The node must have a cluster state.
func (s *Service) Start() {
	for _, job := range []func(context.Context){s.repair, s.handOffHints, s.mend, s.scrub, s.tidy, s.reap, s.tendLogs, s.driveSweeps, s.keepTally} {
		s.cfg.Tasks.Go(job)
	}
	for _, job := range []func(context.Context, *ring.State){s.catchUp, s.receive, s.finishMove, s.depart} {
		s.cfg.Tasks.Go(func(ctx context.Context) { s.forEachLayout(ctx, job) })
	}
}

// Returned says that a peer is back, and so may have or lack what this node lacks or has.
func (s *Service) Returned() {
	s.repairDue.Notify()
	s.catchUpDue.Notify()
	s.wakeHints()
}

// forEachLayout runs job once for each arrangement of members and owners, and
// cancels it when that changes.
func (s *Service) forEachLayout(ctx context.Context, job func(context.Context, *ring.State)) {
	for ctx.Err() == nil {
		state := s.cfg.Consensus.State()
		jobCtx, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			job(jobCtx, state)
		}()
		_, _ = s.cfg.Consensus.Await(ctx, func(now *ring.State) bool { return !sameLayout(now, state) })
		cancel()
		<-done
	}
}

func sameLayout(a, b *ring.State) bool { return a.Cluster() == b.Cluster() && a.Layout() == b.Layout() }

// proposeIfUnchanged proposes a change that is justified only by what was seen under state's layout.
func (s *Service) proposeIfUnchanged(ctx context.Context, state *ring.State, change membership.Change) error {
	ctx, cancel := context.WithTimeout(ctx, proposeTimeout)
	defer cancel()
	_, err := s.cfg.Consensus.Propose(ctx, func(now *ring.State) (*ring.State, error) {
		if !sameLayout(now, state) {
			return now, nil
		}
		return change(now)
	})
	return err
}

// drives reports whether this node is the first member that seems up. It only
// spares work: any number of members may drive the same step at once.
func (s *Service) drives(state *ring.State) bool {
	ids := membership.IDs(state)
	first := slices.IndexFunc(ids, func(id ring.NodeID) bool { return !s.cfg.Hub.Down(id) })
	return first >= 0 && ids[first] == s.self
}

// replicas lists the members that hold a partition, in either set.
func replicas(state *ring.State, p ring.Partition) []ring.NodeID {
	return slices.DeleteFunc(slices.Clone(state.Placement(p).All()), func(id ring.NodeID) bool { return state.Fate(id) == ring.Removed })
}

// about names the node that an error concerns.
func (s *Service) about(id ring.NodeID, err error) error {
	if err == nil {
		return nil
	}
	name := id.String()
	if m, ok := s.cfg.Hub.State().Member(id); ok {
		name = m.Name
	}
	return fmt.Errorf("%s: %w", name, err)
}
