package sim

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/fakenet"
)

// Faults at random times seldom fall between two steps of a request. These wait for a message.

// A milestone is a number in the cluster state that a request may be overtaken by.
type milestone struct {
	name string
	of   func(*ring.State) int64
}

var (
	nextSweep  = milestone{"sweep", (*ring.State).Swept}
	nextLayout = milestone{"layout", func(s *ring.State) int64 { return int64(s.Layout()) }}

	refusalKind = kindOf(&wire.Refusal{})

	// detainable holds the steps of reads, writes and agreement.
	detainable = []wire.Message{
		&wire.Forward{}, &wire.Store{}, &wire.Stored{}, &wire.Read{},
		&wire.Propose{}, &wire.PrepareKey{}, &wire.KeyPromise{}, &wire.AcceptKey{},
	}
)

// awaitFrame returns the machine that next sends a frame which matches, or nil if there is none for so long.
func (w *world) awaitFrame(most time.Duration, match func(fakenet.Frame) bool) *machine {
	senders := make(chan string, 1)
	defer w.cluster.Net.Preempt(func(f fakenet.Frame) bool {
		if match(f) {
			select {
			case senders <- f.From:
			default:
			}
		}
		return false
	})()
	ctx, cancel := context.WithTimeout(w.calm, most)
	defer cancel()
	select {
	case name := <-senders:
		if found := w.where(func(m *machine) bool { return m.Name == name }); len(found) > 0 {
			return found[0]
		}
	case <-ctx.Done():
	}
	return nil
}

func like(messages ...wire.Message) func(fakenet.Frame) bool {
	var kinds []kind
	for _, m := range messages {
		kinds = append(kinds, kindOf(m))
	}
	return func(f fakenet.Frame) bool { return slices.Contains(kinds, kind(f.Data[0])) }
}

// detain holds back about a share of the frames like m, until release is called.
func (w *world) detain(m wire.Message, share float64) (release func()) {
	w.journal.note("%.0f%% of the frames of type %T are held back", 100*share, m)
	match := like(m)
	goOn := w.holdBack(func(f fakenet.Frame) bool { return match(f) && w.dice.chance(share) })
	return sync.OnceFunc(func() {
		w.journal.note("the frames of type %T go on", m)
		goOn()
	})
}

// holdBack keeps the frames that match, until release is called.
func (w *world) holdBack(match func(fakenet.Frame) bool) (release func()) {
	released := make(chan struct{})
	remove := w.cluster.Net.Preempt(func(f fakenet.Frame) bool {
		if !match(f) {
			return false
		}
		if j := w.jam.Load(); j != nil {
			j.seeLeave(f)
		}
		go func() {
			if <-released; !w.net.carry(f) {
				f.Deliver()
			}
		}()
		return true
	})
	return func() {
		remove()
		close(released)
	}
}

// overtake again and again holds back one step of requests, until a sweep or a change of owners has passed them.
func (w *world) overtake() {
	for w.pause(w.length / 16) {
		goal, releaseVotes := nextSweep, func() {}
		if !w.newest().Settled() {
			goal = nextLayout
		}
		// A sweep waits for the requests that began before it. So it passes only
		// those that have been given up, or have begun since: as the members vote on it.
		if w.dice.chance(0.5) && w.awaitFrame(w.length/8, like(&wire.Prepare{})) != nil {
			releaseVotes = w.detain(&wire.Accept{}, 1)
		}
		release := w.detain(oneOf(w.dice, w.theme.steps()...), oneOf(w.dice, 0.4, 0.8, 1))
		w.pause(w.timeout / 2)
		releaseVotes()
		for range oneOf(w.dice, 1, 1, 2) {
			w.awaitMilestone(goal, 2*w.timeout)
		}
		release()
	}
}

// awaitMilestone waits for at most so long, until all the nodes that run are past the present one.
func (w *world) awaitMilestone(goal milestone, most time.Duration) {
	const pollEvery = 10 * time.Millisecond
	present := goal.of(w.newest())
	behind := func(m *machine) bool { return goal.of(m.Node().State()) <= present }
	for deadline := time.Now().Add(most); time.Now().Before(deadline) && tasks.Sleep(w.calm, pollEvery, nil); {
		if !slices.ContainsFunc(w.running(), behind) {
			w.journal.note("all have seen the next %s", goal.name)
			return
		}
	}
}

// crashOnCue restarts nodes just after they have said something that they must not forget.
func (w *world) crashOnCue() {
	for w.pause(w.length / 2) {
		cue := oneOf[wire.Message](w.dice, &wire.KeyPromise{}, &wire.Stored{}, &wire.Found{})
		if m := w.awaitFrame(w.length, like(cue)); m != nil && w.pause(usualSync) {
			w.bounce(m)
		}
	}
}

// relapse lets a node find rot, and harms it again before it has been mended.
func (w *world) relapse() {
	for w.pause(w.length / 8) {
		w.corrupt(w.anyMachine())
		m := w.awaitFrame(w.length/8, admitsDamage)
		if m == nil {
			continue
		}
		if w.dice.chance(0.5) {
			w.pause(10 * usualSync)
			w.bounce(m)
		} else {
			release := w.detain(&wire.Inspect{}, 1)
			w.awaitFrame(w.length/2, like(&wire.Inspect{}))
			w.corrupt(m)
			w.pause(w.timeout)
			release()
		}
		// New rot would hide what the node has made of the old.
		tasks.Sleep(w.calm, time.Second, nil)
	}
}

func admitsDamage(f fakenet.Frame) bool {
	if kind(f.Data[0]) != refusalKind {
		return false
	}
	_, body, err := wire.Decode(f.Data)
	return err == nil && body.(*wire.Refusal).Code == wire.CannotTell
}

// strand cuts off one node after another, each for long enough that it gives up on the owners.
func (w *world) strand() {
	for w.pause(w.length / 8) {
		w.isolate(w.anyMachine(), 1, false)
		w.pause(w.length / 2)
		w.mendNetwork()
	}
}
