package membership

import (
	"errors"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// A node that is a little behind gets one delta. Any other gets the whole state, in
// pages. The sender keeps nothing between two pages, so each is from the state that it
// has at the time. The receiver therefore ends by asking what has changed since the
// first page. For example, if page 1 is from epoch 7 and page 2 from epoch 9, the
// delta from 7 to 10 brings both up to epoch 10.

const (
	pageBytes = 512 << 10
	// maxDeltaBytes is the most that is sent as one delta.
	maxDeltaBytes = 2 << 20
)

var errChangedTooMuch = errors.New("the cluster state changed too much while it was being sent; try again")

// Answer returns the part of state, which may be nil, that a peer or a joiner has asked for.
func Answer(state *ring.State, m *wire.GetState, addrs map[ring.NodeID]string) (*wire.State, error) {
	if state == nil {
		return nil, errors.New("the node is not in a cluster yet")
	}
	if m.Cluster == state.Cluster() {
		if m.Since >= state.Epoch() {
			outline, _ := state.Page(ring.Key{}, 0)
			return &wire.State{Delta: outline, Addrs: addrs}, nil
		}
		delta := state.Since(m.Since)
		if delta != nil && delta.Size() <= maxDeltaBytes {
			return &wire.State{Delta: delta, Addrs: addrs}, nil
		}
	}
	page, next := state.Page(m.Start, pageBytes)
	return &wire.State{Delta: page, Next: next, Addrs: addrs}, nil
}

// An Ask sends a request to the node whose state is being downloaded.
type Ask func(*wire.GetState) (*wire.State, error)

// Download returns another node's whole state.
func Download(ask Ask) (*ring.State, error) {
	first, err := ask(&wire.GetState{})
	if err != nil {
		return nil, err
	}
	return downloadRest(ask, first)
}

// downloadSince returns another member's state if that is newer than base, and otherwise only its outline.
func downloadSince(ask Ask, base *ring.State) (*ring.State, error) {
	reply, err := ask(&wire.GetState{Cluster: base.Cluster(), Since: base.Epoch()})
	switch {
	case err != nil:
		return nil, err
	case reply.Delta.Epoch <= base.Epoch():
		return reply.Delta.Outline()
	case reply.Delta.From == 0:
		return downloadRest(ask, reply)
	}
	state, err := base.Apply(reply.Delta)
	if errors.Is(err, ring.ErrWrongBase) {
		// The peer went on from another state with base's number. That can happen when
		// a majority was restored from copies that are older than base.
		return Download(ask)
	}
	return state, err
}

// downloadRest completes a download that has begun with the given page.
func downloadRest(ask Ask, first *wire.State) (*ring.State, error) {
	whole, changed := *first.Delta, false
	for start := first.Next; start != nil; {
		page, err := ask(&wire.GetState{Start: *start})
		if err != nil {
			return nil, err
		}
		whole.Entries = append(whole.Entries, page.Delta.Entries...)
		start, changed = page.Next, changed || page.Delta.Epoch != whole.Epoch
	}
	if changed {
		reply, err := ask(&wire.GetState{Cluster: whole.Cluster, Since: whole.Epoch})
		if err != nil {
			return nil, err
		}
		if reply.Delta.From != whole.Epoch {
			return nil, errChangedTooMuch
		}
		pages := whole
		whole = *reply.Delta
		whole.From, whole.Entries = 0, append(pages.Entries, whole.Entries...)
		if whole.Topology == nil {
			whole.Topology = pages.Topology
		}
	}
	// The checksum refuses pages that do not add up to a state that the sender had.
	return (*ring.State)(nil).Apply(&whole)
}
