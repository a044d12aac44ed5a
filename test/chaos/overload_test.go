//go:build unix

package chaos

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestExcessRequestsGetA503WithRetryAfterAndTheNodeStaysManageable(t *testing.T) {
	shareMachine(t)
	const documentedLimit = 4096
	n, l := newCluster(t).form(1)[0], newLedger(t)
	held := n.holdPuts(documentedLimit)

	// No place comes free meanwhile, so an answer at all shows that it did not queue.
	began := time.Now()
	r, err := n.Put(t.Context(), ledgerKey(0), "v", with("w=quorum"))
	must(t, err)
	within(t, 100*time.Millisecond, "the refusal", began)
	if r.Status != http.StatusServiceUnavailable || r.Header.Get("Retry-After") == "" || r.Outcome != workload.NotApplied {
		t.Errorf("the excess request got %v, with Retry-After %q", r, r.Header.Get("Retry-After"))
	}
	if keys := n.status().Keys; keys != 0 {
		t.Errorf("the node holds %d keys", keys)
	}

	for _, put := range held {
		must(t, put.Close())
	}
	eventually(t, func() error { return l.putNext([]*node{n}, "w=quorum") })
}

// heapMiB returns the node's resident memory, without the files that Badger maps.
func (n *node) heapMiB() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.cmd.Process.Pid))
	if err != nil && n.running() {
		n.t.Skip("measuring memory needs Linux's /proc: ", err)
	}
	_, line, _ := strings.Cut(string(status), "RssAnon:")
	var kib int
	_, err = fmt.Sscan(line, &kib)
	must(n.t, err)
	return kib >> 10
}

func TestAFrozenPeerCostsBoundedMemory(t *testing.T) {
	shareMachine(t)
	// The queue to a peer holds 64 MiB. The rest is for memtables and garbage, of
	// which a hastier collector leaves less, so that less writing proves the bound.
	boundMiB, c := sized(180, 320), newCluster(t)
	c.add().env = sized([]string{"GOGC=20"}, nil)
	nodes := c.form(2)
	n, frozen, writeMiB := nodes[0], nodes[1], sized(180, 2000)
	targets := n.newTargets("large", history.Register, 4)
	before, peak := n.heapMiB(), 0
	frozen.signal(syscall.SIGSTOP)
	run := workload.Start(workload.Config{
		HTTP: n.HTTP, URLs: urlsOf(nodes[:1]), Targets: targets, Clients: 2, Mix: []workload.Action{workload.BlindPut},
		Quorums: []workload.Quorum{workload.One}, Padding: 1 << 20, Timeout: requestTimeout(),
	})
	defer run.Stop()
	eventually(t, func() error {
		peak = max(peak, n.heapMiB())
		return unless(run.Len() >= writeMiB, "%d of %d MiB have been written", run.Len(), writeMiB)
	})
	run.Stop()
	wantNoFailure(t, run.History().Ops)
	t.Logf("writing %d MiB for a frozen peer took memory from %d to at most %d MiB", writeMiB, before, peak)
	if peak-before > boundMiB {
		t.Errorf("it grew by more than %d MiB", boundMiB)
	}
}
