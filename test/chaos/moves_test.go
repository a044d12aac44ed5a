//go:build unix

package chaos

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
)

// stallMidMove starts a joiner that fetches its first batches, and then too slowly ever to finish.
func stallMidMove(joiner *node) {
	joiner.t.Helper()
	joiner.launch("--transfer-rate", "1")
	joiner.await(func(s admin.Status) error {
		return unless(s.Keys > 0 && !s.Settled, "%d keys, settled: %v", s.Keys, s.Settled)
	})
}

func TestKeysStayWholeThroughJoinsKillsALeaveAndARemoval(t *testing.T) {
	shareMachine(t)
	c, l := newCluster(t), newLedger(t)
	founders := c.form(3)
	a, sender, dead := founders[0], founders[1], founders[2]
	l.put(sized(300, 30_000), founders...)
	l.awaitHeld(3, founders...)
	step := func(what string, do func(), members ...*node) {
		t.Helper()
		began := time.Now()
		do()
		settle(members...)
		t.Logf("%s: %v", what, time.Since(began).Round(time.Millisecond))
		l.awaitHeld(3, members...)
	}

	first, second := c.add(), c.add()
	step("two joins, with a sender and both receivers killed", func() {
		stallMidMove(first)
		kill(sender)
		start(sender)
		kill(first)
		first.launch()
		stallMidMove(second)
		kill(second)
		start(second)
	}, a, sender, dead, first, second)
	step("a leave", func() {
		a.command("leave", sender.name)
		sender.wantExit(0, "")
	}, a, dead, first, second)
	step("the removal of a dead node", func() {
		kill(dead)
		first.command("remove", dead.name)
	}, a, first, second)

	l.wantCopies(3, second)
	l.wantRead("r=all", a, first, second)
	dead.launch()
	dead.wantExit(1, "removed")
}

func TestAReplacementTakesADeadMembersPlaceAndData(t *testing.T) {
	shareMachine(t)
	c, l := newCluster(t), newLedger(t)
	nodes := c.form(3)
	l.put(sized(100, 10_000), nodes...)
	kill(nodes[2])

	fresh, began := c.add(), time.Now()
	fresh.name = nodes[2].name
	fresh.launch("--replace", fresh.name)
	members := []*node{nodes[0], nodes[1], fresh}
	settle(members...)
	l.awaitHeld(3, members...)
	t.Logf("replacing: %v", time.Since(began).Round(time.Millisecond))

	kill(members...)
	fresh.launch("--replace", fresh.name) // as a supervisor would restart it
	fresh.awaitReady()
	l.wantRead("r=1", fresh)
}

func TestRecoverFoundsAClusterFromWhatTheSurvivorsHold(t *testing.T) {
	shareMachine(t)
	c, l := newCluster(t), newLedger(t)
	nodes := c.form(3)
	a, b, lost := nodes[0], nodes[1], nodes[2]
	l.put(sized(50, 5000), nodes...)
	l.awaitHeld(3, nodes...)
	// What follows reaches a only through --from.
	kill(a)
	l.put(sized(50, 5000), b, lost)
	l.remove(sized(20, 1000), b, lost)

	if out, status := runKvd(t, "recover", "--data", b.dir); status != 1 || !strings.Contains(out, "in use") {
		t.Fatalf("recovering a running node ended with status %d:\n%s", status, out)
	}
	kill(b, lost)
	out, status := runKvd(t, "recover", "--data", a.dir, "--from", b.dir)
	if status != 0 || !strings.Contains(out, fmt.Sprint("the data of ", lost.name)) {
		t.Fatalf("recover ended with status %d:\n%s", status, out)
	}
	start(a)
	l.wantRead("r=quorum", a)

	// The lost node turning up again must not disturb the new cluster.
	joiner := c.add()
	start(lost, joiner)
	settle(a, joiner)
	l.put(10, a, joiner)
	l.awaitHeld(2, a, joiner)
}
