package ring

import (
	"cmp"

	"github.com/google/btree"
)

// maxHistory is how many changes of entries a state remembers.
const maxHistory = 4096

// A history says which keys have changed lately, so that a state can tell how it differs
// from an earlier one. A change may be dated later than it was made, which only
// puts a key in more deltas than need it. A history is kept in memory alone.
type history struct {
	changes *btree.BTreeG[keyChange]
	// start is the epoch after which no change is missing.
	start Epoch
}

type keyChange struct {
	epoch Epoch
	key   Key
}

func newHistory(start Epoch) history {
	return history{start: start, changes: btree.NewG(treeDegree, func(a, b keyChange) bool {
		return cmp.Or(cmp.Compare(a.epoch, b.epoch), a.key.compare(b.key)) < 0
	})}
}

// with returns the history after the entries have changed in an epoch.
func (h history) with(epoch Epoch, entries ...Entry) history {
	h.changes = fork(h.changes)
	for _, e := range entries {
		h.changes.ReplaceOrInsert(keyChange{epoch, e.Key})
	}
	for h.changes.Len() > maxHistory {
		oldest, _ := h.changes.DeleteMin()
		h.start = oldest.epoch
	}
	return h
}

// keysAfter lists the keys that have changed after an epoch, each once.
func (h history) keysAfter(epoch Epoch) []Key {
	var keys []Key
	listed := map[Key]bool{}
	h.changes.AscendGreaterOrEqual(keyChange{epoch: epoch + 1}, func(c keyChange) bool {
		if !listed[c.key] {
			keys, listed[c.key] = append(keys, c.key), true
		}
		return true
	})
	return keys
}
