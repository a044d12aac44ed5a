package handoff

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// moves is how far this node is with the partitions that are moving to it.
type moves struct {
	mu sync.Mutex
	// done holds, for each finished copy, the epoch of the move that it was for. It is
	// not stored: after a restart the exchanges run again, and find little to do.
	done map[ring.Partition]ring.Epoch
	// copied is done, and what earlier runs finished. It, started and bytes make up the tally.
	copied  map[ring.Partition]ring.Epoch
	started time.Time
	bytes   int64
	stall   error
	// advanced wakes the job that stores the tally.
	advanced tasks.Signal
}

func (m *moves) reset() {
	m.done, m.copied, m.started, m.bytes = map[ring.Partition]ring.Epoch{}, map[ring.Partition]ring.Epoch{}, time.Time{}, 0
}

func (m *moves) elapsed() time.Duration {
	if m.started.IsZero() {
		return 0
	}
	return time.Since(m.started)
}

func (m *moves) update(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// receive completes this node's copy of every moving partition of which it is a new owner.
func (s *Service) receive(ctx context.Context, state *ring.State) {
	m := &s.moves
	m.update(func() {
		m.stall = nil
		if !state.Moving() {
			m.reset()
		}
		if state.Moving() && m.started.IsZero() {
			m.started = time.Now()
		}
	})
	backoff := tasks.Backoff{Min: 20 * time.Millisecond, Max: time.Second}
	for {
		var group errgroup.Group
		group.SetLimit(maxExchanges)
		for _, p := range state.Held(s.self) {
			placement, done := state.Placement(p), false
			m.update(func() { done = m.done[p] == placement.Since })
			if done || !slices.Contains(placement.Next, s.self) {
				continue
			}
			group.Go(func() error {
				err := s.complete(ctx, state, p)
				m.update(func() {
					if err == nil {
						m.done[p], m.copied[p] = placement.Since, placement.Since
						m.advanced.Notify()
					} else {
						m.stall = err
					}
				})
				return err
			})
		}
		err := group.Wait()
		m.update(func() { m.stall = err })
		if err == nil || !tasks.Sleep(ctx, backoff.Next(), nil) {
			return
		}
	}
}

// complete runs exchanges against a majority of a partition's old owners, which
// includes all that are departing. Every acknowledged write is on one of them.
func (s *Service) complete(ctx context.Context, state *ring.State, p ring.Partition) error {
	received := func(size int, stall error) {
		s.moved.Add(int64(size))
		s.moves.update(func() { s.moves.bytes, s.moves.stall = s.moves.bytes+int64(size), stall })
		s.moves.advanced.Notify()
	}
	compare := &wire.Compare{Partitions: []ring.Partition{p}}
	required, optional, need := state.Sources(p)
	for _, source := range required {
		if err := s.exchange(ctx, source, compare, awaitMending, received); err != nil {
			return err
		}
		need--
	}
	failure := errors.New("too few of the old owners are left")
	for _, source := range cheapestFirst(optional, s.self, p) {
		if need <= 0 {
			break
		}
		if err := s.exchange(ctx, source, compare, awaitMending, received); err != nil {
			failure = err
		} else {
			need--
		}
	}
	if need > 0 {
		return failure
	}
	return s.cfg.Host.Refilled(ctx, p)
}

// cheapestFirst puts self first, and varies the order of the rest to spread the load.
func cheapestFirst(sources []ring.NodeID, self ring.NodeID, p ring.Partition) []ring.NodeID {
	if len(sources) == 0 {
		return nil
	}
	first := slices.Index(sources, self)
	if first < 0 {
		first = int(p) % len(sources)
	}
	return slices.Concat(sources[first:], sources[:first])
}

// FirstSource returns the old owner from which a new one is going to fetch most of a moving partition.
func FirstSource(state *ring.State, p ring.Partition, receiver ring.NodeID) ring.NodeID {
	required, optional, _ := state.Sources(p)
	return slices.Concat(required, cheapestFirst(optional, receiver, p))[0]
}

// Progress reports on this node's part in the current move.
func (s *Service) Progress() *wire.Progress {
	state, m := s.cfg.Hub.State(), &s.moves
	m.mu.Lock()
	defer m.mu.Unlock()
	report := &wire.Progress{Layout: state.Layout(), Bytes: m.bytes, Elapsed: m.elapsed()}
	for _, p := range state.Held(s.self) {
		placement := state.Placement(p)
		if !slices.Contains(placement.Next, s.self) {
			continue
		}
		if m.done[p] != placement.Since {
			report.Pending++
		}
		if m.copied[p] == placement.Since && !slices.Contains(placement.Owners, s.self) {
			report.Copied++
		}
	}
	report.Complete = report.Pending == 0
	if m.stall != nil {
		report.Stall = m.stall.Error()
	}
	return report
}
