//go:build unix

package chaos

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/workload"
)

// An event is something done to the cluster, for as long as it lasted.
type event struct {
	Start, End time.Duration
	// Kind is its lane in the report.
	Kind, Detail string
	// url is that of the node that could not answer meanwhile, if any.
	url string
}

func (tr *trial) now() time.Duration { return time.Since(tr.run.Began) }

func (tr *trial) during(e event, do func()) {
	e.Start = tr.now()
	defer func() {
		e.End = tr.now()
		tr.events = append(tr.events, e)
	}()
	do()
}

// dawdle waits a random time, on average half the limit. The small runs are hastier.
func (tr *trial) dawdle(limit time.Duration) {
	if !trueSize() {
		limit /= 10
	}
	time.Sleep(time.Duration(tr.random.Int64N(int64(limit))))
}

func namesOf(nodes []*node) string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.name)
	}
	return strings.Join(names, ", ")
}

// joinAndLeave has two new nodes join together and leave together, and calls disturb during each move.
func (tr *trial) joinAndLeave(disturb func(extras []*node)) {
	extras := []*node{tr.add(), tr.add()}
	tr.during(event{Kind: "join", Detail: namesOf(extras)}, func() {
		for _, n := range extras {
			n.launch()
		}
		disturb(extras)
		settle(slices.Concat(tr.core, extras)...)
	})
	tr.dawdle(3 * time.Second)
	tr.during(event{Kind: "leave", Detail: namesOf(extras)}, func() {
		for _, n := range extras {
			_, err := n.Change(tr.t.Context(), admin.Change{Action: admin.Leave})
			must(tr.t, err)
		}
		disturb(extras)
		for _, n := range extras {
			// One that was killed as it exited has been started again, and refuses.
			if n.awaitExit() != 0 {
				n.wantExit(1, "has left its cluster")
			}
			n.discardData()
		}
		settle(tr.core...)
	})
	tr.dawdle(3 * time.Second)
}

// killOrFreeze takes one node out for a while: on either side of the time that the failure detector needs.
func (tr *trial) killOrFreeze(extras []*node) {
	tr.dawdle(time.Second)
	candidates := slices.Concat(tr.core, extras)
	victim := candidates[tr.random.IntN(len(candidates))]
	if tr.random.IntN(2) == 0 {
		tr.during(event{Kind: "SIGSTOP", Detail: victim.name, url: victim.URL}, func() {
			victim.signal(syscall.SIGSTOP)
			tr.dawdle(12 * time.Second)
			victim.signal(syscall.SIGCONT)
		})
		return
	}
	tr.during(event{Kind: "kill -9", Detail: victim.name, url: victim.URL}, func() {
		kill(victim)
		tr.dawdle(10 * time.Second)
		victim.launch()
		if slices.Contains(tr.core, victim) {
			victim.awaitReady()
		}
	})
}

// disturbLinks tries each kind of fault once, between a minority and the rest.
func (tr *trial) disturbLinks() {
	for _, kind := range tr.random.Perm(4) {
		nodes := slices.Clone(tr.core)
		tr.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		few := 1 + tr.random.IntN(2)
		a, b := nodes[:few], nodes[few:]
		e, there, back := event{Kind: "cut"}, condition{cut: true}, condition{cut: true}
		switch kind {
		case 0: // a partition
		case 1: // the others bridge the two sides
			b = b[:len(b)-1]
		case 2:
			if e.Kind, back = "cut one way", (condition{}); tr.random.IntN(2) == 0 {
				a, b = b, a
			}
		case 3:
			there = condition{delay: time.Duration(20+tr.random.IntN(600)) * time.Millisecond}
			e.Kind, back, e.Detail = "slow", there, fmt.Sprint(there.delay, ", ")
		}
		e.Detail += fmt.Sprintf("from %s to %s", namesOf(a), namesOf(b))
		tr.during(e, func() {
			tr.links.set(a, b, there)
			tr.links.set(b, a, back)
			tr.dawdle(16 * time.Second)
		})
		// Otherwise what was held back arrives, late.
		if tr.random.IntN(2) == 0 {
			tr.during(event{Kind: "reset", Detail: "every connection"}, tr.links.reset)
		}
		tr.links.heal()
		tr.dawdle(6 * time.Second)
	}
}

var sweepAge = regexp.MustCompile(`(?m)^kvd_sweep_age_seconds (\S+)$`)

// awaitSweep returns once a whole sweep has run since it was called.
func (tr *trial) awaitSweep() {
	began := time.Now()
	tr.during(event{Kind: "sweep"}, func() {
		eventually(tr.t, func() error {
			waited := time.Since(began)
			r, err := tr.core[0].Do(tr.t.Context(), http.MethodGet, "/metrics", "", workload.Options{})
			found := sweepAge.FindStringSubmatch(r.Body)
			if found == nil {
				return fmt.Errorf("no age of a sweep in the metrics: %w", err)
			}
			age, err := strconv.ParseFloat(found[1], 64)
			return errors.Join(err, unless(age > 0 && age < waited.Seconds(), "the last sweep began %vs ago", age))
		})
	})
}
