package status

import (
	"net/http"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func inspect(t *testing.T, s *stage.Stage, key string) admin.Inspection {
	t.Helper()
	found, err := s.Client(0).Inspect(t.Context(), workload.Key{Bucket: "stage", Name: key})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestAnInspectionSaysWhetherTheKeyExists(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, "value", "v", stage.ByAll)
		s.Put(0, "deleted", "v", stage.ByAll)
		s.Put(0, "expired", "v", stage.ByAll, func(o *workload.Options) { o.Header = http.Header{"X-Kvd-Ttl": {"1"}} })
		// One owner keeps the value, which the others' tombstone outweighs.
		s.Hold(stage.Exchanges())
		s.Hold(stage.Any[*wire.Store]().To(2))
		s.Delete(0, "deleted", stage.Over(s.Get(0, "deleted")))
		s.Pass(2 * time.Second)
		for _, want := range []string{"value", "deleted", "expired", "absent"} {
			if got := inspect(t, s, want).State; got != want {
				t.Errorf("a key that should be %s is %s", want, got)
			}
		}

		s.Crash(1)
		s.Crash(2)
		for key, want := range map[string]string{"value": "value", "deleted": "unknown", "absent": "unknown"} {
			if got := inspect(t, s, key).State; got != want {
				t.Errorf("with one owner of three, the key %q is %s, want %s", key, got, want)
			}
		}
	})
}

func TestAJoinersLackOfAKeyProvesNothing(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 2}, func(t *testing.T, s *stage.Stage) {
		s.Hold(stage.Exchanges())
		s.Start(s.NewMachine())
		s.Until("n0 knows of the move", func() bool { return !s.Status(0).Settled })
		s.Crash(1)
		found := inspect(t, s, "k")
		if found.State != "unknown" || len(found.Copies) != 3 {
			t.Errorf("found %+v", found)
		}
		for _, c := range found.Copies {
			if c.Receiving != (c.Node == "n2") {
				t.Errorf("%s is receiving: %t", c.Node, c.Receiving)
			}
		}
	})
}

func TestAKeyOfADroppedBucketIsAbsent(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, "k", "v", stage.ByAll)
		if r, err := s.Client(0).Do(t.Context(), http.MethodDelete, "/buckets/stage", "", workload.Options{}); err != nil || !r.OK() {
			t.Fatalf("drop: %v, %v", r, err)
		}
		if found := inspect(t, s, "k"); found.State != "absent" {
			t.Errorf("found %+v", found)
		}
	})
}
