package audit

import (
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// The rules that make it safe to forget.

// onStepDone hears that a member has finished a step of a sweep, and of the event at which it was first asked to.
// It stays silent in a run that has lost copies, since rot takes rows away unseen.
func onStepDone(a *auditor, step wire.Step, f func(c call, asked int)) {
	if a.history.LostCopies {
		return
	}
	type task struct {
		member *process
		step   wire.Sweep
	}
	asked := map[task]int{}
	onArrival(a, func(c call, m *wire.Sweep) {
		if t := (task{c.process, *m}); asked[t] == 0 {
			asked[t] = a.seq
		}
	})
	onAnswer(a, func(c call, m *wire.Sweep, r *wire.Swept) {
		if m.Step == step && r.Done && m.Layout == c.state.Layout() {
			f(c, asked[task{c.process, *m}])
		}
	})
}

// A member has fenced only when it is rid of each hint that it held.
func fencesDeliverHints(a *auditor, fail report) {
	onStepDone(a, wire.Fence, func(c call, asked int) {
		for key, hint := range c.hints {
			if hint.seq < asked {
				fail(c.process, key, "finished its fence, and still held a hint from before")
			}
		}
	})
}

// A member has exchanged only when it has each object, slot and receipt that the other owners held.
func sweepsSpreadEveryRow(a *auditor, fail report) {
	onStepDone(a, wire.Exchange, func(c call, asked int) {
		for _, partition := range c.state.Held(c.id) {
			due := func(key object.Key, r record) bool { return r.seq < asked && c.locate(key).partition == partition }
			for _, id := range others(c.state, partition, c.id) {
				source := a.processes[id][len(a.processes[id])-1]
				for key, r := range source.objects {
					ballot := r.slot.AcceptedAt()
					if due(key, r) && (!a.stored(key, r.object.Clock)(c.disk) || ballot >= a.horizon && ballot > c.disk.ballots[key]) {
						fail(c.process, key, "finished its exchanges without the object or slot of %s", source.name)
					}
				}
				for of, r := range source.receipts {
					for _, d := range r.dots {
						if !a.storedReceipt(keyedReceipt{of, d})(c.disk) && due(of.key, r) {
							fail(c.process, of.key, "finished its exchanges without the receipt that %s had for request %.8s", source.name, of.request)
						}
					}
				}
			}
		}
	})
}

// A sweep forgets only what is older, by the retry window, than a sweep that had finished before it began.
func horizonsTrailBySweep(a *auditor, fail report) {
	var window time.Duration
	onReply(a, func(_ call, m *wire.Sweep, r *wire.Swept) {
		if m.Step == wire.Collect {
			window = r.RetryWindow
		}
	})
	// allowed holds the horizon that each sweep may set, by its mark.
	allowed := map[vclock.Time]vclock.Time{}
	onSend(a, func(c call, m *wire.Sweep) {
		if _, known := allowed[m.Mark]; !known && m.Step != wire.Collect {
			allowed[m.Mark] = vclock.Time(c.state.Swept()).Add(-window)
		}
	})
	a.onState.add(func(state *ring.State) {
		var latest vclock.Time
		for mark, horizon := range allowed {
			if mark <= vclock.Time(state.Swept()) {
				latest = max(latest, horizon)
			}
		}
		if horizon := vclock.Time(state.Horizon()); horizon > latest {
			fail(nil, object.Key{}, "forgets up to %v in epoch %d, and may only up to %v", horizon, state.Epoch(), latest)
		}
	})
}
