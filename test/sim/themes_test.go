package sim

import (
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/workload"
)

// A theme concentrates a run on one mechanism. Its races need several faults and
// requests of certain kinds at once, which an even mix of everything seldom has.
type theme struct {
	name string
	// with holds the faults that it needs, and without those that would keep its mechanism from running.
	with, without []fault
	// mix, if set, takes the place of the usual actions, and quorums of the usual quorums.
	mix     []workload.Action
	quorums []workload.Quorum
	// hedged is the share of keyed writes that go through two nodes at once.
	hedged float64
	// slow holds the steps of a request that are most often late, and that are held back.
	slow []wire.Message
}

var (
	updates = []workload.Action{workload.Read, workload.Update, workload.Update, workload.Update, workload.Remove}
	swaps   = []workload.Action{workload.Swap, workload.Swap, workload.Swap, workload.Create}
	deletes = []workload.Action{workload.BlindPut, workload.BlindRemove, workload.BlindRemove}

	// weakly leaves many writes on a minority for a while, as few reads write them back.
	weakly = []workload.Quorum{workload.Default, workload.One, workload.One, workload.One}

	// outages keep sweeps and moves from finishing.
	outages = []fault{loss, partitions, crashes, powerCuts, slowDisks, wipes, removals}
)

var themes = []theme{{
	name: "twins", with: []fault{retries, delay, reordering}, without: outages,
	mix: updates, hedged: 0.8, slow: []wire.Message{&wire.Store{}},
}, {
	name: "tries", with: []fault{retries, conditions, delay, reordering, lowQuorums}, without: outages,
	mix:     []workload.Action{workload.BlindPut, workload.BlindPut, workload.Remove, workload.Swap, workload.Swap, workload.Create},
	quorums: weakly, hedged: 1, slow: []wire.Message{&wire.Store{}},
}, {
	name: "splits", with: []fault{strandings, retries, conditions}, without: outages,
	mix: slices.Concat(updates, swaps, deletes), hedged: 0.8, quorums: append([]workload.Quorum{workload.Sloppy}, weakly...),
}, {
	name: "sweeps", with: []fault{overtaking, sweeps, conditions}, without: append([]fault{delay, joins, leaves}, outages...),
	mix: slices.Concat(swaps, swaps, updates), slow: []wire.Message{&wire.KeyPromise{}, &wire.AcceptKey{}, &wire.AcceptKey{}},
}, {
	name: "moves", with: []fault{overtaking, joins, leaves, sweeps}, without: append([]fault{delay}, outages...),
	slow: []wire.Message{&wire.Forward{}, &wire.Forward{}, &wire.AcceptKey{}, &wire.Stored{}},
}, {
	name: "damage", with: []fault{corruption, relapses, conditions, retries}, without: append([]fault{sweeps}, outages...),
	mix: slices.Concat(swaps, updates), slow: []wire.Message{&wire.AcceptKey{}},
}, {
	name: "minorities", with: []fault{skew, delay, reordering, conditions, lowQuorums}, without: outages,
	mix: slices.Concat(deletes, updates, slices.Repeat([]workload.Action{workload.Amend}, 4)), quorums: weakly, slow: []wire.Message{&wire.Store{}},
}}

// themed is the share of runs that have a theme.
const themed = 0.55

// chooseTheme has its own dice, so it leaves the rest of a seed's choices alone.
func (s *scenario) chooseTheme() {
	d := newDice(s.seed, 4)
	if !d.chance(themed) {
		return
	}
	s.theme = oneOf(d, themes...)
	s.faults = append(slices.DeleteFunc(s.faults, func(f fault) bool {
		return slices.Contains(s.theme.with, f) || slices.Contains(s.theme.without, f)
	}), s.theme.with...)
	// Races need many clients that are seldom kept waiting.
	s.clients, s.timeout = max(s.clients, 5), min(s.timeout, 700*time.Millisecond)
}

// shape fits a workload to the theme.
func (t theme) shape(cfg *workload.Config) {
	if t.mix != nil {
		cfg.Mix = t.mix
	}
	if t.quorums != nil {
		cfg.Quorums = t.quorums
	}
	cfg.Hedged = t.hedged
}

// steps returns those that a run holds back.
func (t theme) steps() []wire.Message {
	if t.slow == nil {
		return detainable
	}
	return t.slow
}
