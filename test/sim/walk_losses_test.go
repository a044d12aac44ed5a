package sim

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// The moves of this file end a walk, since they lose a write that a reader has been given.

// recovery is time enough for restarted nodes to find each other, and to catch up if they can.
const recovery = 5 * time.Second

// snapshot is Snapshot, with a note in the journal.
func (w *walk) snapshot(nodes ...int) func() {
	restore := w.Snapshot(nodes...)
	return func() {
		w.journal.note("%v go back to copies of their disks", nodes)
		restore()
	}
}

// give returns a reader that has been given a new write of a key, or nil if that failed.
func (w *walk) give(via int, key string) *reader {
	if !w.put(via, key, false) {
		return nil
	}
	r := w.newReader()
	r.limit = 100 // so that it passes the row of each holder: a cursor knows only of those
	r.catchUp()
	r.catchUp()
	return r
}

// rewind puts back snapshots of all the nodes. What the cluster does then must not hide that.
func (w *walk) rewind() {
	key := w.newKey("a")
	w.spread()
	members := w.Running()
	restore := w.snapshot(members...)
	oneOf(w.dice, func() {}, w.spread, w.replace)()
	r := w.give(w.anyNode(), key)
	if r == nil {
		return
	}
	mirrored := w.copier.saved != nil && slices.Equal(members, w.Running())
	if mirrored {
		w.copier.catchUp()
	}
	for _, i := range w.Running() {
		w.Crash(i)
	}
	w.wiretap.rewound.Store(true)
	restore()
	w.Pass(recovery / 5)
	switch oneOf(w.dice, 0, 0, 1, 2) {
	case 0:
		w.Hold(stage.Exchanges()) // sweeps would soon bring the cluster to the cursor's epoch
	case 1:
		w.setProps(`{"allow_mult":true}`)
	}
	r.expectLost(key)
	for i := 0; mirrored && i < 2; i++ {
		if err := w.copier.run(w.t.Context(), true); err == nil || !strings.Contains(err.Error(), "the only copy") {
			w.t.Fatalf("a mirror goes on from a source that has lost writes: %v", err)
		}
	}
}

// rewindIdle takes the cluster back over nothing but sweeps, whose epochs it will then use again.
func (w *walk) rewindIdle() {
	w.spread()
	restore := w.snapshot(w.Running()...)
	w.spread()
	r := w.newReader()
	r.catchUp()
	w.wiretap.rewound.Store(true)
	restore()
	r.expectLost("an epoch")
}

// rewindHolders puts back snapshots of the only two nodes that have a write. The reader hears of them in different steps.
func (w *walk) rewindHolders() {
	key := w.newKey("a")
	w.spread()
	owners := w.Owners(key)
	unrepaired := w.Hold(stage.Exchanges()) // that also keeps a copy from being too old to start
	w.Hold(stage.Any[*wire.Store]().To(owners[2]))
	first, second := w.snapshot(owners[0]), w.snapshot(owners[1])
	w.Pass(recovery) // the others see them run on
	r := w.give(owners[0], key)
	if r == nil {
		return
	}
	step := func() {
		if answer, err := w.Client(owners[2]).Changes(w.t.Context(), walked, r.cursor, "prefix="+r.prefix); err == nil {
			r.cursor = answer.Cursor
		}
	}
	first()
	if w.dice.chance(0.5) {
		w.Pass(recovery)
		step()
	}
	second()
	unrepaired.Lift()
	w.Pass(recovery)
	unheard := w.Hold(stage.Any[*wire.GetChanges]().To(oneOf(w.dice, owners[:2]...)))
	step()
	unheard.Lift()
	r.expectLost(key)
}

// abandon removes a member by force, while the only other owner that had a write is removed or an old copy.
func (w *walk) abandon() {
	for len(w.Running()) < 5 {
		w.Add()
	}
	key := w.newKey("a")
	w.spread()
	owners, via := w.Owners(key), w.Others(key)[0]
	w.Hold(stage.Exchanges())
	w.Hold(stage.Any[*wire.Store]().To(owners[2]))
	restore := w.snapshot(owners[0])
	w.Pass(recovery) // the others see it run on
	r := w.give(owners[0], key)
	if r == nil {
		return
	}
	remove := func(i int) {
		w.journal.note("n%d is removed by force", i)
		w.Crash(i)
		w.Change(via, admin.Change{Action: admin.Remove, Name: stage.Name(i), Force: true})
	}
	if w.dice.chance(0.5) {
		remove(owners[0])
	} else {
		restore()
		w.Pass(recovery)
	}
	remove(owners[1])
	r.expectLost(key)
}

// expectLost demands a 410 that tells of the loss before long. A reader may first be told to wait, and need not hear every member in each step.
func (r *reader) expectLost(lost string) {
	const steps = 5
	w := r.w
	var answers []error
	for range steps {
		w.Pass(recovery / steps)
		_, err := w.Client(w.anyNode()).Changes(w.t.Context(), walked, r.cursor, "prefix="+r.prefix)
		answers = append(answers, err)
	}
	if !slices.ContainsFunc(answers, func(err error) bool {
		return workload.StatusOf(err) == http.StatusGone && strings.Contains(err.Error(), api.LostWrites)
	}) {
		w.t.Fatalf("%s has been lost, and a reader that was given it is not told so: %v", lost, answers)
	}
}
