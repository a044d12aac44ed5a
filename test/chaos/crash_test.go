//go:build unix

package chaos

import (
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/workload"
)

func TestAcknowledgedWritesSurviveKillingEveryNode(t *testing.T) {
	shareMachine(t)
	nodes, l := newCluster(t).form(3), newLedger(t)
	for round := range sized(1, 5) {
		stop := l.load(sized(150, 3000), "w=quorum", nodes...)
		kill(nodes...)
		_ = stop() // the writes in flight have failed
		began := time.Now()
		start(nodes...)
		t.Logf("round %d: %d keys acknowledged, serving again after %v", round, len(l.keys(true)), time.Since(began).Round(time.Millisecond))
		l.wantRead("r=quorum", nodes...)
	}
}

func TestKillingOneOfThreeNodesFailsNoRequest(t *testing.T) {
	shareMachine(t)
	nodes, l := newCluster(t).form(3), newLedger(t)
	for _, victim := range nodes[:sized(1, 3)] {
		others := without(nodes, victim)
		stop := l.load(sized(50, 2000), "w=quorum", others...)
		kill(victim)
		l.put(sized(30, 2000), others...)
		must(t, stop())
		l.remove(sized(10, 500), others...)
		l.wantRead("r=quorum", others...)
		start(victim)
	}
}

func TestSIGTERMExitsZeroAndIsNotLeaving(t *testing.T) {
	shareMachine(t)
	nodes, l := newCluster(t).form(3), newLedger(t)
	victim := nodes[0]
	stop := l.load(sized(50, 2000), "w=quorum", nodes[1:]...)
	late := int(l.last.Add(1))
	held := victim.beginPut(ledgerKey(late), l.valueBytes, "Expect: 100-continue")
	if status, _ := held.answer(t); status != http.StatusContinue {
		t.Fatalf("the request got %d before its body", status)
	}

	began := time.Now()
	victim.signal(syscall.SIGTERM)
	eventually(t, func() error {
		_, err := victim.Status(t.Context())
		return unless(err != nil, "the node still takes new requests")
	})
	// The request had begun, so it is served.
	held.send(t, l.value(late))
	status, outcome := held.answer(t)
	if err := l.note(late, true, workload.Response{Status: status}, nil); err != nil {
		t.Fatalf("the request in progress got %d, outcome %q", status, outcome)
	}
	victim.wantExit(0, "")
	within(t, 5*time.Second, "stopping", began)
	must(t, stop())

	start(victim)
	settle(nodes...)
	l.awaitHeld(3, nodes...)
}

func TestASecondProcessOnADirectoryIsRefusedAndHarmsNothing(t *testing.T) {
	shareMachine(t)
	c, l := newCluster(t), newLedger(t)
	first, second := c.form(1)[0], c.add()
	l.put(10, first)
	second.dir = first.dir
	second.launch()
	second.wantExit(1, "in use by another kvd")
	l.put(10, first)
	l.wantRead("r=quorum", first)
}
