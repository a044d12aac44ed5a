package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
func (n *Node) seemsStopped(id ring.NodeID, cause error) bool {
	return n.hub.Down(id) || cause != nil && wire.AsRefusal(cause).Code == wire.Unreachable
}

// announce returns nil once every member that has no excuse has stored this node's
// epoch. Otherwise it names the members that may still act on an older one.
func (n *Node) announce(ctx context.Context, excused excuse) error {
	ctx, cancel := context.WithTimeout(ctx, announceFor)
	defer cancel()
	state := n.consensus.State()
	behind := n.others(state)
	for {
		peer.Gather(ctx, n.hub, slices.Clone(behind), &wire.GetEpoch{}, askTimeout, func(from ring.NodeID, e *wire.Epoch, err error) bool {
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
				names[i] = nameIn(state, id)
			}
			return fmt.Errorf("%s did not confirm it", strings.Join(names, ", "))
		}
	}
}

// catchUpAtStart closes n.current once the node has the newest state of the members
// that answer, of which there must be one. The state on its disk may be from before a
// change that every other member has: the node was down, or the disk is an old copy.
// Only the first try is waited for, so that a node can start before its peers.
func (n *Node) catchUpAtStart(ctx context.Context) {
	if n.catchUp(ctx) {
		close(n.current)
		return
	}
	n.tasks.Go(func(ctx context.Context) {
		for tasks.Sleep(ctx, askAgainAfter, nil) {
			if n.catchUp(ctx) {
				close(n.current)
				return
			}
		}
	})
}

func (n *Node) catchUp(ctx context.Context) bool {
	others, answers := n.others(n.consensus.State()), 0
	var newest ring.Epoch
	var source ring.NodeID
	peer.Gather(ctx, n.hub, others, &wire.GetEpoch{}, progressTimeout, func(from ring.NodeID, e *wire.Epoch, err error) bool {
		if err == nil {
			if answers++; e.Epoch > newest {
				newest, source = e.Epoch, from
			}
		}
		return answers <= len(others)/2
	})
	if answers == 0 {
		return len(others) == 0
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return n.consensus.CatchUp(ctx, source, newest) == nil
}

// awaitCurrent gives catchUpAtStart a moment to finish.
func (n *Node) awaitCurrent(ctx context.Context) error {
	select {
	case <-n.current:
		return nil
	default:
	}
	if err := n.gate.err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	select {
	case <-n.current:
		return nil
	case <-ctx.Done():
		return errors.New("this node has reached no other member since it started, so it cannot tell which tokens have been revoked")
	}
}

// publish has a change of settings agreed, and returns once every member that seems to be running has it.
func (n *Node) publish(ctx context.Context, change membership.Change) error {
	if _, err := n.consensus.Propose(ctx, change); err != nil {
		return err
	}
	if err := n.announce(ctx, n.seemsStopped); err != nil {
		return fmt.Errorf("the change is agreed, but %w, and may still use the old settings; repeat this to find out", err)
	}
	return nil
}
