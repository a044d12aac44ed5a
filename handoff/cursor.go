package handoff

import (
	"bytes"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
)

// A cursor is what remains of one pass over the differing leaves of one tree.
type cursor struct{ left wire.Range }

// differing lists the leaves in which the source has something, and not the same as the receiver.
// Digests do not show damage, so a leaf that has some always counts.
func differing(ours, theirs *wire.Leaves) []byte {
	var leaves []byte
	for i, digest := range theirs.Digests {
		if digest != 0 && digest != ours.Digests[i] || slices.Contains(theirs.Damaged, byte(i)) {
			leaves = append(leaves, byte(i))
		}
	}
	return leaves
}

func (c *cursor) done() bool { return len(c.left.Leaves) == 0 }

// advance moves past a batch whose rows are durable. Only a batch that starts
// exactly at the cursor moves it, and only forward; any other completes nothing.
func (c *cursor) advance(batch *wire.Rows) bool {
	got, left := batch.Range, &c.left
	if got.Exchange != left.Exchange || got.Partition != left.Partition || got.Section != left.Section ||
		len(got.Leaves) == 0 || !bytes.HasPrefix(left.Leaves, got.Leaves) || !bytes.Equal(got.From, left.From) {
		return false
	}
	if len(batch.Next) == 0 {
		left.Leaves, left.From = left.Leaves[len(got.Leaves):], nil
		return true
	}
	i := slices.Index(got.Leaves, batch.Next[0])
	if i < 0 || bytes.Compare(batch.Next, left.From) <= 0 {
		return false
	}
	left.Leaves, left.From = left.Leaves[i:], batch.Next
	return true
}
