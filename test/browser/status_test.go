package browser

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

const partitions = 64

// start opens the page of n0. The nodes have real sockets, and simulated disks that a test can fill or damage.
func start(t *testing.T, nodes int) (*rig.Cluster, *tab) {
	t.Helper()
	c := rig.New(t, rig.Config{Settings: func(_ int, s *node.Settings) { s.Partitions = partitions }})
	for range nodes {
		i := c.NewMachine()
		c.Machine(i).Disk = fakedisk.New()
		c.Start(i)
	}
	c.WaitSettled()
	b := open(t, c.URL(0)+"/admin/")
	b.await("#summary", map[bool]string{true: "Healthy", false: "1 warning"}[nodes >= node.DefaultReplicas])
	return c, b
}

func put(t *testing.T, c *rig.Cluster, key workload.Key, value string, o workload.Options) {
	t.Helper()
	o.Query = "timeout=60000&" + o.Query
	if r, err := (workload.Client{HTTP: c.HTTP, URL: c.URL(0)}).Put(t.Context(), key, value, o); err != nil || !r.OK() {
		t.Fatalf("put %v: %v, %v", key, r, err)
	}
}

func cart(n int) workload.Key { return workload.Key{Bucket: "carts", Name: strconv.Itoa(n)} }

// expectRing checks the drawing against the cluster state: what is painted at
// the middle of each partition, on each member's track.
func (b *tab) expectRing(state *ring.State) {
	b.t.Helper()
	for _, m := range state.Members() {
		for p := range ring.Partition(partitions) {
			placement, want := state.Placement(p), ""
			switch owns, next := slices.Contains(placement.Owners, m.ID), slices.Contains(placement.Next, m.ID); {
			case owns && placement.Next != nil && !next:
				want = "departing"
			case owns:
				want = "owned"
			case next:
				want = "arriving"
			}
			got := eval[string](b, fmt.Sprintf(`{
				const named = [...document.querySelectorAll("#ring g")].find((g) => g.querySelector("text").textContent === %q);
				const [track, ...marks] = named.querySelectorAll("path");
				const point = track.getPointAtLength(track.getTotalLength() * %f);
				marks.filter((e) => e.isPointInStroke(point)).map((e) => e.classList).join();
			}`, m.Name, (float64(p)+0.5)/partitions))
			if got != want {
				b.t.Fatalf("partition %d of %s is drawn as %q, want %q", p, m.Name, got, want)
			}
		}
	}
}

func TestThePageFollowsRequestsAndAMove(t *testing.T) {
	c, b := start(t, 4)
	b.await("h1", "kvd n0")
	b.await("#holdings", "keys 0 size 0 B")
	b.expectUnseen("#move, #warnings, #login, #trouble")
	b.expectRing(c.Machine(0).Node().State())

	written := 0
	busy := func() bool {
		for range 10 {
			put(t, c, cart(written), strings.Repeat("x", 2000), workload.Options{Query: "w=all"})
			if _, err := (workload.Client{HTTP: c.HTTP, URL: c.URL(0)}).Get(t.Context(), cart(written/2), workload.Options{}); err != nil {
				t.Fatal(err)
			}
			written++
		}
		return eval[bool](b, `["reads", "writes"].every((kind) => parseFloat(document.querySelector("#rates ." + kind + " dd").innerText) > 0)`)
	}
	b.until("it shows a rate of reads and of writes", func() bool { return busy() && written >= 6*partitions })
	b.await("#rates", "queries/s 0 failures/s 0")
	b.await("#holdings", fmt.Sprintf("copies of keys %d,%03d", 3*written/1000, 3*written%1000))
	b.until("it shows a latency", func() bool { return busy() && strings.Contains(b.text(member("n0")), "ms p99") })

	lastPartitions := c.Hold(func(m rig.Message) bool {
		pull, ok := m.Body.(*wire.Pull)
		return ok && m.From == "n4" && pull.Range.Partition >= partitions*2/3
	})
	c.Start(c.NewMachine())
	b.await("#summary", "Moving")
	b.await(member("n4"), "up joining")
	b.until("some copies are complete, and some are not", func() bool {
		return busy() && eval[bool](b, `{ const done = document.getElementById("move-progress").value; done > 0 && done < 1 }`)
	})
	b.checkViews("move")
	b.expectRing(c.Machine(0).Node().State())

	lastPartitions.Release()
	b.await("#summary", "Healthy")
	b.expectUnseen("#move")
	b.expectRing(c.Machine(0).Node().State())
}

func TestThePageShowsWhatIsDown(t *testing.T) {
	c, b := start(t, 3)
	put(t, c, cart(1), "tea", workload.Options{Query: "w=all"})

	c.Crash(2)
	b.await("#summary", "Requests are still served, with 1 member down")
	b.await(member("n2"), "down")
	b.await("#warnings", "member-down n2 is down")
	if down := eval[string](b, `[...document.querySelectorAll("#ring .down title")].map((e) => e.textContent).join()`); down != "n2: 64 partitions" {
		t.Errorf("the tracks drawn as down are %q", down)
	}
	b.submit("#lookup", map[string]string{"bucket": "carts", "key": "1"})
	b.await("#found", "2 of 3 answered")
	b.await("#found", "n2 no answer")
	b.checkViews("down")

	c.Crash(1)
	b.await("#summary", "Reads and writes fail for 100% of the keys: 2 of 3 members cannot be reached")
	b.checkViews("failing")

	c.Start(1)
	c.Start(2)
	b.await("#summary", "Healthy")
	b.expectUnseen("#warnings")

	c.Crash(0)
	b.await("#trouble", "This node does not answer. What you see is from")
	b.await("#summary", "No answer")
	b.checkViews("silent")
	c.Start(0)
	b.await("#summary", "Healthy")
	b.expectUnseen("#trouble")
}

func TestALookUpShowsEachOwnersCopy(t *testing.T) {
	c, b := start(t, 3)
	lookUp := func(kind, key string) {
		t.Helper()
		b.submit("#lookup", map[string]string{"type": kind, "bucket": "carts", "key": key})
	}
	lookUp("", "1")
	b.await("#found", "n1 absent")

	copying := c.Hold(func(m rig.Message) bool {
		return m.To == "n1" && rig.Is[*wire.Store](m) || m.From == "n1" && rig.Is[*wire.Compare](m)
	})
	put(t, c, cart(1), "tea", workload.Options{})
	lookUp("", "1")
	b.await("#found", "copies differ")

	copying.Release()
	b.until("the copies agree", func() bool {
		lookUp("default", "1")
		b.await("#found", "is in partition")
		return strings.Contains(b.text("#found"), "copies agree")
	})
	for _, name := range []string{"n0", "n1", "n2"} {
		b.await("#found", name+" value 3 B, written")
	}

	lookUp("unheard-of", "1")
	b.await("#found .error", "unheard-of")
	lookUp("", "..")
	b.await("#found .error", "use kvd inspect")
}
