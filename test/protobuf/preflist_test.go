package protobuf

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/test/internal/rig"
)

func TestAPreflistReplacesAnOwnerThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newCluster(t, rig.Config{Nodes: 4, Simulated: true})
		c := connect(t, cluster)
		locate := func() (owners, fallbacks []string) {
			time.Sleep(time.Minute) // for node 0 to know who is up
			for _, item := range c.do(preflist, k).(*riakpb.PreflistResponse).Items {
				if item.GetPrimary() {
					owners = append(owners, string(item.Node))
				} else {
					fallbacks = append(fallbacks, string(item.Node))
				}
			}
			return owners, fallbacks
		}
		wantList := func(wantOwners []string, wantFallbacks ...string) {
			t.Helper()
			if owners, fallbacks := locate(); !slices.Equal(owners, wantOwners) || !slices.Equal(fallbacks, wantFallbacks) {
				t.Errorf("the owners are %v and the fallbacks %v, want %v and %v", owners, fallbacks, wantOwners, wantFallbacks)
			}
		}
		all, none := locate()
		if len(all) != 3 || len(none) > 0 {
			t.Fatalf("the owners are %v and the fallbacks %v", all, none)
		}
		var spare string
		var others []int // the owners beside the node that is asked
		for i := range 4 {
			if name := cluster.Machine(i).Name; !slices.Contains(all, name) {
				spare = name
			} else if i > 0 {
				others = append(others, i)
			}
		}
		without := func(names []string, i int) []string {
			return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == cluster.Machine(i).Name })
		}

		cluster.Crash(others[0])
		wantList(without(all, others[0]), spare)
		cluster.Crash(others[1]) // for which no fallback is left
		wantList(without(without(all, others[0]), others[1]), spare)
		cluster.Start(others[0])
		cluster.Start(others[1])
		wantList(all)
	})
}
