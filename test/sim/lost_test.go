package sim

import (
	"slices"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/workload"
)

// writeLostKeys returns a check that always passes. It does what the warning tells an operator to do
// about a key that no owner can vouch for: one has lost it, and the others, as old copies, may have.
// Only false starts can bring that about, so in any other run such a key stays, and fails it.
func (w *world) writeLostKeys(run *workload.Run) func() error {
	return func() error {
		if !w.has(falseStarts) {
			return nil
		}
		for _, lost := range w.damagedOnAllOwners() {
			key := workload.Key{Type: lost.Type, Bucket: lost.Bucket, Name: lost.Name}
			w.journal.note("%s is lost, and is written again", lost)
			if !run.WriteAgain(w.ended, key) && !w.dropping.writeAgain(key) {
				// It is the large value, or one that nobody reads. If the write fails, the next check repeats it.
				_, _ = w.client(w.running()[0]).Put(w.ended, key, largeValue, workload.Options{})
			}
		}
		return nil
	}
}

func (w *world) damagedOnAllOwners() (keys []object.Key) {
	state, damagedOn := w.newest(), map[object.Key][]ring.NodeID{}
	for _, m := range w.running() {
		for key, err := range m.Node().Host.Damaged() {
			if err == nil {
				damagedOn[key] = append(damagedOn[key], m.Node().Hub.Self())
			}
		}
	}
	for key, nodes := range damagedOn {
		vouches := func(id ring.NodeID) bool { return state.Fate(id) != ring.Removed && !slices.Contains(nodes, id) }
		if !slices.ContainsFunc(state.Placement(state.Locate(key.Hash())).Owners, vouches) {
			keys = append(keys, key)
		}
	}
	return keys
}
