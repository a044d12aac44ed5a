//go:build unix

package chaos

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestAFrozenNodeFailsNoRequestAndChangesNothingOnWaking(t *testing.T) {
	shareMachine(t)
	nodes := newCluster(t).form(5)
	// Short freezes end before the failure detector notices, long ones after.
	for i, seconds := range sized([]time.Duration{1}, []time.Duration{60, 1, 4, 8, 20}) {
		freezeUnderLoad(t, nodes, nodes[i], seconds*time.Second)
	}
}

func freezeUnderLoad(t *testing.T, nodes []*node, frozen *node, least time.Duration) {
	others := without(nodes, frozen)
	targets := slices.Concat(
		others[0].newTargets("register-"+frozen.name, history.Register, 10),
		others[0].newTargets("siblings-"+frozen.name, history.Siblings, 10))
	run := workload.Start(workload.Config{
		Seed: 1, HTTP: frozen.HTTP, URLs: urlsOf(others), Targets: targets, Clients: sized(8, 20), Mix: workload.Everything,
		Pause: 25 * time.Millisecond, Timeout: requestTimeout(),
	})
	defer run.Stop()
	awaitOps(t, run, 50)

	frozen.signal(syscall.SIGSTOP)
	queued := []func(){queueReplacedPut(frozen, others[0], targets[0].Key.Bucket), queueReplacedPut(frozen, others[1], targets[len(targets)-1].Key.Bucket)}
	time.Sleep(least)
	awaitOps(t, run, 100)
	run.Stop()
	before := readAll(others[0], targets, "r=quorum&pr=quorum")

	frozen.signal(syscall.SIGCONT)
	heal(nodes, targets)
	for _, wantNoEffect := range queued {
		wantNoEffect()
	}
	if after := readAll(frozen, targets, "r=all"); !slices.Equal(before, after) {
		t.Errorf("before %s woke, the keys held\n%q, and after it\n%q", frozen.name, before, after)
	}
	h, err := run.Finish(t.Context(), true)
	must(t, err)
	must(t, h.Err())
	wantNoFailure(t, h.Ops)
	t.Logf("%s frozen for %v: %v", frozen.name, least, summarize(h.Ops))
}

// queueReplacedPut leaves a client's keyed write in a frozen node's socket. The client
// repeats it through another node, and then replaces it.
func queueReplacedPut(frozen, other *node, bucket string) (wantNoEffect func()) {
	t, key := frozen.t, workload.Key{Bucket: bucket, Name: "queued"}
	t.Helper()
	first := frozen.beginPut(key, len("old"), "Idempotency-Key: once")
	first.send(t, "old")

	ok := func(r workload.Response, err error) workload.Response {
		t.Helper()
		must(t, errors.Join(err, unless(r.OK(), "%v: %v", key, r)))
		return r
	}
	retry, replacement := with("pw=quorum"), with("pw=quorum")
	retry.IdempotencyKey = "once"
	ok(other.Put(t.Context(), key, "old", retry))
	replacement.Context = ok(other.Get(t.Context(), key, with("pr=quorum"))).Context
	ok(other.Put(t.Context(), key, "new", replacement))

	return func() {
		t.Helper()
		// A node that has only just woken may not reach its peers, which fails none but its own clients.
		status, _ := first.answer(t)
		served := status == http.StatusNoContent || status == http.StatusServiceUnavailable
		if r := ok(frozen.Get(t.Context(), key, with("r=all"))); !served || !slices.Equal(r.Values, []string{"new"}) {
			t.Errorf("the write to %s that waited at %s got %d, and left %v", bucket, frozen.name, status, r)
		}
	}
}

// awaitOps waits until that many more operations have ended.
func awaitOps(t *testing.T, run *workload.Run, more int) {
	t.Helper()
	goal := run.Len() + more
	eventually(t, func() error { return unless(run.Len() >= goal, "the clients have not made %d more requests", more) })
}

func wantNoFailure(t *testing.T, ops []history.Op) {
	t.Helper()
	if failed := failures(ops); len(failed) > 0 {
		t.Errorf("%d of %d requests failed; the first: %v", len(failed), len(ops), failed[0])
	}
}

func failures(ops []history.Op) []history.Op {
	return slices.DeleteFunc(slices.Clone(ops), succeeded)
}

// succeeded includes a delete that found nothing to delete.
func succeeded(op history.Op) bool {
	return op.Outcome == history.OK || op.Refused || op.Kind == history.Delete && strings.HasPrefix(op.Note, "404 ")
}

func readAll(n *node, targets []workload.Target, query string) (found []string) {
	n.t.Helper()
	for _, target := range targets {
		r, err := n.Get(n.t.Context(), target.Key, with(query))
		must(n.t, err)
		must(n.t, unless(r.Status < 500, "reading %v: %v", target, r))
		found = append(found, fmt.Sprint(target, slices.Sorted(slices.Values(r.Values))))
	}
	return found
}
