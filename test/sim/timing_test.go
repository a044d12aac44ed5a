package sim

import (
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/test/internal/fakenet"
)

// These faults each aim at one moment that chance seldom meets. They have their own dice, and so leave the rest of a seed's choices alone.
const (
	echoes       fault = "echoes"
	stragglers   fault = "stragglers"
	lateNotices  fault = "late-notices"
	lateDrops    fault = "late-drops"
	lostReports  fault = "lost-reports"
	replacements fault = "replacements"
	stutters     fault = "stutters"
)

func (s *scenario) chooseAimedFaults() {
	// The checks of these must see every frame as it leaves.
	watched := slices.ContainsFunc([]fault{jams, oldCopies, clones, largeValues}, s.has)
	d := newDice(s.seed, 70)
	for _, o := range []struct {
		fault  fault
		chance float64
		fits   bool
	}{
		{echoes, 0.4, s.has(retries)},
		{stragglers, 0.25, !watched},
		{lateNotices, 0.5, !watched && s.has(retries) && s.has(conditions)},
		{lateDrops, 0.6, s.has(drops)},
		{lostReports, 0.2, !watched && s.has(joins)},
		{replacements, 0.4, s.has(counters) && !s.has(corruption)},
		{stutters, 0.25, !watched && s.has(retries)},
	} {
		if d.chance(o.chance) && o.fits {
			s.faults = append(s.faults, o.fault)
		}
	}
	// What a slow disk has overlooked shows only when a request comes again.
	for _, f := range []fault{echoes, stragglers} {
		if s.has(stutters) && !s.has(f) {
			s.faults = append(s.faults, f)
		}
	}
}

// straggle now and then delivers a copy of an old request right beside a new one, so that the two are received together.
func (w *world) straggle() {
	type route struct {
		from, to string
		lane     transport.Lane
	}
	var mu sync.Mutex
	d, match, kept := newDice(w.seed, 71), like(&wire.Read{}, &wire.Store{}), map[route]fakenet.Frame{}
	defer w.cluster.Net.Preempt(func(f fakenet.Frame) bool {
		if !match(f) || !d.chance(0.2) {
			return false
		}
		mu.Lock()
		r := route{f.From, f.To, f.Lane}
		old, found := kept[r]
		kept[r] = f
		mu.Unlock()
		if !found {
			return false
		}
		for _, frame := range oneOf(d, []fakenet.Frame{old, f}, []fakenet.Frame{f, old}) {
			frame.Deliver()
		}
		return true
	})()
	<-w.calm.Done()
}

// delayNotices holds back the announcements of retries until a proposer writes their key back, or else until their time is up.
func (w *world) delayNotices() {
	var mu sync.Mutex
	due := map[object.Key]chan struct{}{}
	d, match := newDice(w.seed, 72), like(&wire.Read{}, &wire.Store{})
	defer w.cluster.Net.Preempt(func(f fakenet.Frame) bool {
		if !match(f) {
			return false
		}
		_, body, _ := wire.Decode(f.Data) // any other frame passes
		mu.Lock()
		defer mu.Unlock()
		if m, ok := body.(*wire.Store); ok && m.WantRetried {
			if written := due[m.Key]; written != nil {
				close(written)
				delete(due, m.Key)
			}
			time.AfterFunc(4*usualSync, f.Deliver)
			return true
		}
		m, ok := body.(*wire.Read)
		if !ok || !m.Announce || !d.chance(0.8) {
			return false
		}
		if due[m.Key] == nil {
			due[m.Key] = make(chan struct{})
		}
		written := due[m.Key]
		go func() {
			tasks.Sleep(w.calm, w.timeout, written)
			f.Deliver()
		}()
		return true
	})()
	<-w.calm.Done()
}

// loseReport crashes a new owner that has finished its copy, before the others have heard of that.
func (w *world) loseReport() {
	progress := like(&wire.Progress{})
	complete := func(f fakenet.Frame) bool {
		if !progress(f) {
			return false
		}
		_, body, _ := wire.Decode(f.Data) // any other frame passes
		report, ok := body.(*wire.Progress)
		return ok && report.Complete && report.Copied > 0
	}
	defer w.cluster.Net.Preempt(complete)()
	if m := w.awaitFrame(w.length, complete); m != nil && tasks.Sleep(w.calm, 10*usualSync, nil) {
		w.bounce(m)
	}
}

// stutter makes every sync of one disk slow, which widens each gap between a change and its being durable.
// Now and then that machine restarts, so that it serves requests before it has finished tidying up.
func (w *world) stutter() {
	const stall = 10 * usualSync
	d, m := newDice(w.seed, 75), w.anyMachine()
	for goOn := true; goOn; {
		release := m.disk.Load().Hold()
		tasks.Sleep(w.calm, stall, nil)
		release()
		if goOn = tasks.Sleep(w.calm, fastestSync/2, nil); goOn && d.chance(float64(2*stall)/float64(w.length)) {
			w.bounce(m)
		}
	}
}

// rotBeforeDrop lets a node find rot, and keeps it from mending that for a while.
func (w *world) rotBeforeDrop() {
	release := w.holdBack(like(&wire.Inspect{}, &wire.Pull{}))
	w.corrupt(w.anyMachine())
	w.awaitFrame(w.length/8, admitsDamage)
	w.all.Go(func() {
		tasks.Sleep(w.calm, w.length/4, nil)
		release()
	})
}

// hush holds back all that is sent in the epochs to come, for a while. The node that has the next one agreed is thus alone in knowing it.
func (w *world) hush(d *dice) {
	present, length := w.newest().Epoch(), oneOf(d, w.timeout/8, w.timeout/4, w.timeout+time.Millisecond)
	w.journal.note("for %s the frames of the epochs after %d are held back", length, present)
	release := w.holdBack(func(f fakenet.Frame) bool {
		header, err := wire.DecodeHeader(f.Data)
		return err == nil && header.Epoch > present
	})
	w.all.Go(func() {
		tasks.Sleep(w.calm, length, nil)
		release()
	})
}
