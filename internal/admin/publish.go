package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

const (
	// announceFor is how long members are told of new settings or tokens before they are reported as behind.
	announceFor = 3 * time.Second
	// askAgainAfter is the least time between two rounds of asking members.
	askAgainAfter = 100 * time.Millisecond
)

// An excuse says whether a member that has not confirmed a change, for the given cause, need not.
type excuse func(id ring.NodeID, cause error) bool

func nobody(ring.NodeID, error) bool { return false }

// seemsStopped excuses a member that will catch up when it starts.
func (a *Admin) seemsStopped(id ring.NodeID, cause error) bool {
	return a.Hub.Down(id) || cause != nil && wire.AsRefusal(cause).Code == wire.Unreachable
}

// announce returns nil once every member that has no excuse has stored this node's
// epoch. Otherwise it names the members that may still act on an older one.
func (a *Admin) announce(ctx context.Context, excused excuse) error {
	ctx, cancel := context.WithTimeout(ctx, announceFor)
	defer cancel()
	state := a.Consensus.State()
	behind := a.Others(state)
	for {
		peer.Gather(ctx, a.Hub, slices.Clone(behind), &wire.GetEpoch{}, lifecycle.AskTimeout, func(from ring.NodeID, e *wire.Epoch, err error) bool {
			stored := err == nil && e.Epoch >= state.Epoch()
			behind = slices.DeleteFunc(behind, func(id ring.NodeID) bool {
				return id == from && (stored || excused(id, err)) || excused(id, nil)
			})
			return len(behind) > 0
		})
		if len(behind) == 0 {
			return nil
		}
		if !tasks.Sleep(ctx, askAgainAfter, nil) {
			names := make([]string, len(behind))
			for i, id := range behind {
				names[i] = lifecycle.NameIn(state, id)
			}
			return fmt.Errorf("%s did not confirm it", strings.Join(names, ", "))
		}
	}
}

// CatchUpAtStart closes a.current once the node has the newest state of the members
// that answer, of which there must be one. The state on its disk may be from before a
// change that every other member has: the node was down, or the disk is an old copy.
// Only the first try is waited for, so that a node can start before its peers.
func (a *Admin) CatchUpAtStart(ctx context.Context) {
	current := a.catchUp(ctx)
	if current {
		close(a.current)
		return
	}
	a.Tasks.Go(func(ctx context.Context) {
		for tasks.Sleep(ctx, askAgainAfter, nil) {
			current := a.catchUp(ctx)
			if current {
				close(a.current)
				return
			}
		}
	})
}

func (a *Admin) catchUp(ctx context.Context) bool {
	others, answers := a.Others(a.Consensus.State()), 0
	var newest ring.Epoch
	var source ring.NodeID
	peer.Gather(ctx, a.Hub, others, &wire.GetEpoch{}, progressTimeout, func(from ring.NodeID, e *wire.Epoch, err error) bool {
		if err == nil {
			answers++
			if e.Epoch > newest {
				newest, source = e.Epoch, from
			}
		}
		return answers <= len(others)/2
	})
	if answers == 0 {
		return len(others) == 0
	}
	ctx, cancel := context.WithTimeout(ctx, lifecycle.AskTimeout)
	defer cancel()
	return a.Consensus.CatchUp(ctx, source, newest) == nil
}

// awaitCurrent gives catchUpAtStart a moment to finish.
func (a *Admin) awaitCurrent(ctx context.Context) error {
	select {
	case <-a.current:
		return nil
	default:
	}
	if err := a.Gate.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lifecycle.AskTimeout)
	defer cancel()
	select {
	case <-a.current:
		return nil
	case <-ctx.Done():
		return errors.New("this node has reached no other member since it started, so it cannot tell which tokens have been revoked")
	}
}

// publish has a change of settings agreed, and returns once every member that seems to be running has it.
func (a *Admin) publish(ctx context.Context, change membership.Change) error {
	if _, err := a.Consensus.Propose(ctx, change); err != nil {
		return err
	}
	if err := a.announce(ctx, a.seemsStopped); err != nil {
		return fmt.Errorf("the change is agreed, but %w, and may still use the old settings; repeat this to find out", err)
	}
	return nil
}
