package formats

import (
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/test/internal/rig"
)

// checkCounts waits until the buckets have been counted, as those of a release that kept no counts must be first.
func checkCounts(t *testing.T, operator *remote.Node, c *client.Client, status admin.Status) {
	counts, err := operator.Buckets(t.Context(), "", "")
	for began := time.Now(); err == nil && counts.MissingPartitions > 0 && time.Since(began) < rig.Patience; {
		counts, err = operator.Buckets(t.Context(), "", "")
	}
	must(t, err)
	total := counts.Total
	wantEqual(t, "the keys, bytes and tombstones", []int64{total.Keys, total.Bytes, total.Tombstones}, []int64{status.Keys, status.Bytes, status.Tombstones})
	for _, b := range counts.Buckets {
		listed := int64(0)
		for _, err := range c.Keys(t.Context(), client.KeyQuery{Bucket: client.Bucket{Type: string(b.Type), Name: string(b.Bucket)}}) {
			must(t, err)
			listed++
		}
		if listed > b.Keys || listed < b.Keys-b.Expiring {
			t.Errorf("%d keys are listed in %+v", listed, b)
		}
	}
}
