//go:build unix

package chaos

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

// A plan is a profile: what clients do to five nodes, and what happens meanwhile.
type plan struct {
	about string
	// load lacks the clients' nodes and keys, which are 10 in each mode.
	load  workload.Config
	modes []history.Mode
	// round is repeated until the time is up, and ends with every fault undone.
	round func(*trial)
	// overLinks puts proxies between the nodes. Any request may then fail;
	// otherwise only one sent to a node while that node is killed or frozen.
	overLinks bool
	// sets says that each key holds a set, which must end with every acknowledged addition.
	sets bool
	// feeds gives each bucket a follower and a mirror, which must end exact.
	feeds bool
	// flags are for every node.
	flags []string
}

var riak1754 = workload.Config{Clients: 40, Pause: time.Second, Mix: workload.ReadsAndWrites, Quorums: []workload.Quorum{workload.Strict}}

var plans = map[string]plan{
	"riak1754": {
		about: "The workload of riak_kv#1754: 40 clients on 10 registers at about a request a second each, while two more nodes join and leave.",
		load:  riak1754, modes: []history.Mode{history.Register},
		round: func(tr *trial) { tr.joinAndLeave(func([]*node) {}) },
	},
	"riak1754-kills": {
		about: "The workload of riak_kv#1754, and during each join and leave one node is killed or frozen.",
		load:  riak1754, modes: []history.Mode{history.Register},
		round: func(tr *trial) { tr.joinAndLeave(tr.killOrFreeze) },
	},
	"riak1754-sets": {
		about: "As riak_kv#1754, but the clients add to 10 sets that are kept in siblings.",
		load:  workload.Config{Clients: 40, Pause: time.Second, Mix: []workload.Action{workload.AddToSet}, Quorums: riak1754.Quorums},
		modes: []history.Mode{history.Siblings}, sets: true,
		round: func(tr *trial) { tr.joinAndLeave(func([]*node) {}) },
	},
	"conditions": {
		about: "Conditional and plain writes, leases and keyed retries on registers and siblings, while two more nodes join and leave, and one node is killed or frozen in each move.",
		load: workload.Config{
			Clients: 20, Pause: 200 * time.Millisecond, Mix: slices.Concat(workload.Everything, workload.Conditional, workload.Conditional),
			Keyed: 0.6, RetryFor: 10 * time.Second,
		},
		modes: []history.Mode{history.Register, history.Siblings},
		round: func(tr *trial) { tr.joinAndLeave(tr.killOrFreeze) },
	},
	"counters": {
		about: "Increments of counters, most of them keyed and retried, while two more nodes join and leave, and one node is killed or frozen in each move.",
		load: workload.Config{
			Clients: 2, Counting: 20, Pause: 200 * time.Millisecond, Mix: workload.ReadsAndWrites, Keyed: 0.7, Hedged: 0.2, RetryFor: 10 * time.Second,
		},
		modes: []history.Mode{history.Siblings},
		round: func(tr *trial) { tr.joinAndLeave(tr.killOrFreeze) },
	},
	"copies": {
		about: "Reads and writes on registers and siblings, while second processes start on copies of the nodes' directories, and old copies are put back.",
		load: workload.Config{
			Clients: 20, Pause: 200 * time.Millisecond, Mix: workload.ReadsAndWrites, Quorums: []workload.Quorum{workload.Default},
		},
		modes: []history.Mode{history.Register, history.Siblings},
		round: (*trial).misuseCopy,
	},
	"feed": {
		about: "A follower and a kvd mirror copy a bucket of each mode, while nodes join, leave, die and freeze, links are cut, sweeps run, and the mirrors are killed.",
		load: workload.Config{
			Clients: 10, Pause: 200 * time.Millisecond, Mix: workload.Everything, Timeout: time.Second, Keyed: 0.3, RetryFor: 3 * time.Second,
		},
		modes: []history.Mode{history.Register, history.Siblings},
		round: func(tr *trial) {
			tr.joinAndLeave(tr.killOrFreeze)
			tr.disturbLinks()
			tr.awaitSweep()
		},
		overLinks: true, feeds: true, flags: []string{"--sweep-interval", "2s"},
	},
	"links": {
		about: "Reads, writes, deletes, conditions and keyed retries on registers and siblings, while links are cut, slowed and reset.",
		load: workload.Config{
			Clients: 20, Pause: 200 * time.Millisecond, Mix: slices.Concat(workload.Everything, workload.Conditional), Timeout: time.Second,
			Quorums: []workload.Quorum{workload.Sloppy, workload.Default}, Keyed: 0.3, RetryFor: 3 * time.Second,
		},
		modes: []history.Mode{history.Register, history.Siblings},
		round: (*trial).disturbLinks, overLinks: true,
	},
}

// A trial is one run of a plan.
type trial struct {
	*cluster
	plan
	name   string
	seed   uint64
	random *rand.Rand
	// core is the five nodes that stay, and that clients talk to.
	core   []*node
	run    *workload.Run
	rounds int
	events []event
}

func TestProfile(t *testing.T) {
	if *profile != "" {
		runProfile(t, *profile, cmp.Or(*seed, rand.Uint64()), *duration)
		return
	}
	shareMachine(t)
	// The small run leaves out the workloads without faults, which the simulation has too.
	for _, name := range sized([]string{"riak1754-kills", "links", "copies", "conditions", "feed"}, slices.Sorted(maps.Keys(plans))) {
		t.Run(name, func(t *testing.T) {
			shareMachine(t)
			runProfile(t, name, cmp.Or(*seed, 1), sized(0, time.Minute))
		})
	}
}

// runProfile runs at least one round.
func runProfile(t *testing.T, name string, seed uint64, duration time.Duration) {
	p, known := plans[name]
	if !known {
		t.Fatalf("there is no profile %q; see -help", name)
	}
	tr := &trial{cluster: newCluster(t, slices.Clone(p.flags)...), plan: p, name: name, seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
	if p.overLinks {
		tr.links = newLinks(t)
	}
	tr.core = tr.form(5)
	load := p.load
	load.Seed, load.HTTP, load.URLs, load.Timeout = seed, tr.http, urlsOf(tr.core), cmp.Or(load.Timeout, requestTimeout())
	if !trueSize() {
		load.Pause /= 2
	}
	for _, mode := range p.modes {
		load.Targets = append(load.Targets, tr.core[0].newTargets(string(mode), mode, 10)...)
	}
	if load.Counting > 0 {
		tr.core[0].newTargets(workload.CounterBucket, history.Siblings, 0)
	}
	tr.run = workload.Start(load)
	defer tr.conclude() // also after a round has failed

	awaitOps(t, tr.run, load.Clients)
	var followed *feeds
	if p.feeds {
		followed = startFeeds(tr)
	}
	for ; tr.rounds == 0 || tr.now() < duration; tr.rounds++ {
		p.round(tr)
	}
	awaitOps(t, tr.run, load.Clients)
	tr.run.Stop()
	heal(tr.core, load.Targets)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := tr.run.Finish(ctx, true)
	must(t, err)
	if p.feeds {
		followed.check()
	}
	if p.sets {
		report, err := tr.run.CheckSets(ctx)
		must(t, err)
		must(t, unless(len(report.Lost)+len(report.Unexpected) == 0, "the sets are wrong: %+v", report))
		t.Logf("the sets hold all %d acknowledged additions", report.Acknowledged)
	}
}

// conclude checks the history and writes the report.
func (tr *trial) conclude() {
	tr.run.Stop()
	h := tr.run.History()
	violations := h.Check()
	for _, v := range violations {
		tr.t.Error(v)
	}
	ops := slices.Clone(h.Ops)
	for _, c := range h.Counts {
		ops = append(ops, c.Op)
	}
	wantNoFailure(tr.t, slices.DeleteFunc(slices.Clone(ops), tr.mayFail))
	if !slices.ContainsFunc(h.Ops, func(op history.Op) bool { return len(op.Values) > 0 }) {
		tr.t.Error("no read found a value, so the history proves nothing")
	}
	for _, n := range tr.nodes {
		if at := strings.Index(n.wholeLog(), "level=ERROR"); at >= 0 {
			tr.t.Errorf("%s logged %.300s", n.name, n.wholeLog()[at:])
		}
	}
	tr.t.Logf("%s, seed %d, %d rounds in %v: %v", tr.name, tr.seed, tr.rounds, tr.now().Round(time.Second), summarize(ops))
	if *reportDir != "" || tr.t.Failed() || trueSize() {
		tr.t.Log("the report is ", tr.writeReport(*reportDir, h, violations))
	}
}

func (tr *trial) mayFail(op history.Op) bool {
	return tr.overLinks || slices.ContainsFunc(tr.events, func(e event) bool {
		return e.url == op.Node && op.Start <= e.End && e.Start <= op.End
	})
}
