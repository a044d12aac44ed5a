package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/vclock"
)

// A path is a part of the protocol that a healthy cluster seldom runs.
type path string

const (
	threeHops    path = "three hops"
	twins        path = "twins"
	fenced       path = "fenced by a sweep"
	stale        path = "refused for an old epoch"
	writeBack    path = "write-back"
	hintHandoff  path = "hint delivered"
	cannotTell   path = "damaged record met"
	oldCopy      path = "old copy started"
	lagging      path = "old copy did not count"
	cloneRan     path = "clone ran to its end"
	cloneRefused path = "clone refused"
	disputedRow  path = "row decided by a read"
	sloppy       path = "fallback counted"
	provisional  path = "provisional write"
	outbid       path = "proposer outbid"
	finished     path = "proposal taken over"
	manyVerdicts path = "several verdicts at once"
	slotMoved    path = "open slot exchanged"
	setFolded    path = "set or map folded"
	batched      path = "put in a batch"
	repaired     path = "key repaired by a mirror"
	afresh       path = "mirror compared afresh"
)

var rarePaths = []path{
	threeHops, twins, fenced, stale, writeBack, hintHandoff, cannotTell, disputedRow, sloppy, provisional, oldCopy, lagging, cloneRan, cloneRefused,
	outbid, finished, manyVerdicts, slotMoved, setFolded, batched, repaired, afresh,
}

// pathsIn counts the rare paths that left a trace in the messages between nodes.
func pathsIn(packets []packet) map[path]int {
	counts := map[path]int{}
	telling := []kind{kindOf(&wire.Refusal{}), kindOf(&wire.Answer{}), kindOf(&wire.Store{}), kindOf(&wire.Scan{}), kindOf(&wire.Read{}), kindOf(&wire.AcceptKey{}), kindOf(&wire.Rows{})}
	dots := map[object.RequestID][]vclock.Dot{}
	queries := map[object.RequestID]bool{}
	for _, p := range packets {
		if !slices.Contains(telling, p.kind()) {
			continue
		}
		switch _, body, _ := wire.Decode(p.data); m := body.(type) {
		case *wire.Refusal:
			counts[map[wire.Code]path{wire.Fenced: fenced, wire.Stale: stale, wire.CannotTell: cannotTell, wire.Outbid: outbid}[m.Code]]++
		case *wire.Scan:
			queries[m.Request] = true
		case *wire.Read:
			if queries[m.Request] {
				counts[disputedRow]++
				delete(queries, m.Request)
			}
		case *wire.AcceptKey:
			if m.Slot.Receipts[0].Dot.Time != m.Slot.Ballot {
				counts[finished]++
			}
			if m.Key.Type != "" && m.Slot.Object.Typed() {
				counts[setFolded]++
			}
			if len(m.Slot.Receipts) > 1 {
				counts[manyVerdicts]++
			}
		case *wire.Rows:
			if slices.ContainsFunc(m.Rows, func(r wire.Row) bool { return r.Copy.Slot.Open() }) {
				counts[slotMoved]++
			}
		case *wire.Answer:
			if m.Sloppy {
				counts[sloppy]++
			}
			if len(m.Chain) >= 3 {
				counts[threeHops]++
			}
		case *wire.Store:
			counts[map[wire.Purpose]path{wire.WriteBack: writeBack, wire.Hint: hintHandoff}[m.Purpose]]++
			if m.Bulk && m.Purpose == wire.NewValue {
				counts[batched]++
			}
			if slices.ContainsFunc(m.Copy.Object.Siblings, func(s object.Sibling) bool { return s.Provisional }) {
				counts[provisional]++
			}
			for _, r := range m.Copy.Receipts {
				if !slices.Contains(dots[r.Request], r.Dot) {
					if dots[r.Request] = append(dots[r.Request], r.Dot); len(dots[r.Request]) == 2 {
						counts[twins]++
					}
				}
			}
		}
	}
	maps.DeleteFunc(counts, func(p path, _ int) bool { return p == "" })
	return counts
}

// countCopies adds the paths that leave their trace in the journal.
func countCopies(journal string, counts map[path]int) map[path]int {
	for p, trace := range map[path]string{
		oldCopy: "goes back to the copy", lagging: "does not count until", cloneRan: "has stopped: " + errKilled.Error(), cloneRefused: "already running at",
		repaired: hasRepaired, afresh: "Comparing every key afresh",
	} {
		if n := strings.Count(journal, trace); n > 0 {
			counts[p] = n
		}
	}
	return counts
}

// A tally sums up many runs.
type tally struct {
	mu                               sync.Mutex
	runs, requests, successes, pages int
	times, seeds                     map[path]int
}

func newTally() *tally { return &tally{times: map[path]int{}, seeds: map[path]int{}} }

func (t *tally) add(h history.History, counts map[path]int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runs, t.requests, t.successes, t.pages = t.runs+1, t.requests+len(h.Ops), t.successes+h.Count(history.OK), t.pages+len(h.Pages)
	for p, n := range counts {
		t.times[p] += n
		t.seeds[p]++
	}
}

func (t *tally) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d runs, %d requests on keys, of which %d succeeded, and %d pages of queries", t.runs, t.requests, t.successes, t.pages)
	for _, p := range rarePaths {
		fmt.Fprintf(&b, "\n%-26s %8d times in %5d runs", p, t.times[p], t.seeds[p])
	}
	return b.String()
}
