package admin

import (
	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

// Locate names those of a key's owners that seem up, and a fallback for each of
// the others, as far as there are any. The node must be in a cluster.
func (a *Admin) Locate(key object.Key) (p ring.Partition, owners, fallbacks []string) {
	state := a.Consensus.State()
	p = state.Locate(key.Hash())
	down := 0
	for _, id := range state.Placement(p).All() {
		switch {
		case state.Fate(id) == ring.Removed:
		case a.Hub.Down(id):
			down++
		default:
			owners = append(owners, lifecycle.NameIn(state, id))
		}
	}
	for _, id := range state.Fallbacks(p) {
		if len(fallbacks) < down && !a.Hub.Down(id) {
			fallbacks = append(fallbacks, lifecycle.NameIn(state, id))
		}
	}
	return p, owners, fallbacks
}
