package browser

import (
	"fmt"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// member selects a member's row in the table.
func member(name string) string { return `#members [data-name="` + name + `"]` }

// warning selects the notice of the warnings with a code.
func warning(code string) string { return `#warnings [data-code="` + code + `"]` }

func TestThePageShowsTheTroublesOfOtherMembers(t *testing.T) {
	c, b := start(t, 3)
	const plenty, nearlyFull = 50 << 30, 100 << 20

	t.Log("a full disk")
	c.Machine(1).Disk.SetFree(nearlyFull)
	b.await(warning("disk-nearly-full"), "The disk of n1 is nearly full")
	b.await(warning("disk-nearly-full"), "Free some space")
	b.await(member("n1"), "disk nearly full")
	b.await(member("n1"), "100 MiB")
	b.await("#summary", "1 warning")
	c.Machine(2).Disk.SetFree(nearlyFull)
	b.await("#summary", "Writes of new values fail for 100% of the keys")
	b.checkViews("full")
	c.Machine(1).Disk.SetFree(plenty)
	c.Machine(2).Disk.SetFree(plenty)
	b.await("#summary", "Healthy")

	t.Log("a wrong clock")
	c.Machine(2).Skew.Store(int64(time.Hour))
	b.await(warning("clock-wrong"), "n2")
	b.await(warning("clock-wrong"), "Set its clock")
	b.await(member("n2"), "up clock wrong")
	c.Machine(2).Skew.Store(0)
	b.await("#summary", "Healthy")

	t.Log("damage")
	key := workload.Key{Bucket: "stage", Name: "k"}
	put(t, c, key, "tea", workload.Options{Query: "w=all"})
	mending := c.Hold(func(m rig.Message) bool {
		return m.From == "n1" && (rig.Is[*wire.Inspect](m) || rig.Is[*wire.Compare](m))
	})
	stage.On(t, c).Corrupt(1, key.Name)
	b.submit("#lookup", map[string]string{"bucket": key.Bucket, "key": key.Name})
	b.await("#found", "n1 damaged")
	b.await(warning("damaged-records"), "n1 has 1 damaged record")
	b.await(member("n1"), "damaged records")
	b.checkViews("damage")
	mending.Release()
	b.await("#summary", "Healthy")
}

func TestThePageSaysWhatTheLossOfAMajorityMeans(t *testing.T) {
	c, b := start(t, 3)
	c.Crash(1)
	c.Net.Freeze("n2")
	b.await("#summary", "Reads and writes fail for 100% of the keys: 2 of 3 members cannot be reached")
	b.await(warning("no-majority"), "Only 1 of 3 members can be reached")
	b.await(warning("no-majority"), "kvd recover")
	for _, name := range []string{"n1", "n2"} {
		b.await(warning("member-down"), name+" is down")
		b.await(member(name), "down")
	}
	b.await(warning("member-down"), "Start it again")
	b.expectNoText("#warnings", "voters", "forgotten")
	b.submit("#lookup", map[string]string{"bucket": "carts", "key": "1"})
	b.await("#found", "Too few owners answered to tell whether")
	b.checkViews("majority")
}

func TestEachOfManyMembersCanBeToldApart(t *testing.T) {
	c, b := start(t, 9)
	for _, members := range []int{9, 11} {
		for c.Size() < members {
			c.Add()
		}
		b.await("#ring", stage.Name(members-1))
		b.await("#summary", "Healthy")
		for i := range members {
			b.await("#ring g text", stage.Name(i))
		}
		if colours := eval[int](b, `new Set([...document.querySelectorAll("#ring g")].map((e) => getComputedStyle(e).stroke)).size`); colours != members {
			t.Errorf("%d members have %d colours", members, colours)
		}
		b.expectRing(c.Machine(0).Node().State())
		b.checkViews(fmt.Sprint("members", members))
	}
}

func TestThePageOfANodeThatLeavesSaysSo(t *testing.T) {
	c, b := start(t, 4)
	copying := c.Hold(func(m rig.Message) bool { return rig.Is[*wire.Compare](m) })
	stage.On(t, c).StartLeave(1, 0)
	b.await(member("n0"), "leaving")
	copying.Release()
	b.until("n0 has stopped", func() bool { return !c.Machine(0).Running() })
	// Whether the page saw the very end depends on when it last asked.
	b.await("#trouble", "the cluster")
	b.await("#trouble", "Open the page of another member")
	b.expectUnseen("#move")
	b.checkViews("left")
}
