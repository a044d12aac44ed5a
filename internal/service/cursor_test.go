package service

import (
	"reflect"
	"testing"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// Readers store cursors, so this one must open in every later release.
func TestAStoredCursorOpensWhole(t *testing.T) {
	const stored = "AZ8BAgnDCgvDAZKUAwQFApQGB9MAABAAAAAAAACRBgGSCNOAAAAAAAAAAAwNkZQDBA4AhiC4Rg"
	bucket, want := ring.Scope{Type: "t", Bucket: "b"}, coordinator.Bookmark{
		Cluster: 1, Epoch: 2, Places: map[ring.NodeID]wire.Place{3: {Run: 4, Seq: 5, Epoch: 2}, 6: {Run: 7, Seq: 1 << 44}},
		Rewound: []ring.NodeID{6}, Spare: 1, Awaited: []uint64{8, 1 << 63}, Complete: 9, Whole: true, AsOf: 10, Skipped: 11, Newest: true,
		Goal: coordinator.Goal{Mark: 12, Layout: 13, Ends: map[ring.NodeID]wire.Place{3: {Run: 4, Seq: 14}}},
	}
	for _, text := range []string{stored, cursor(want, bucket, "p")} {
		if got, err := parseCursor(text, bucket, "pp"); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s opens as %+v, %v", text, got, err)
		}
	}
}
