package sim

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// The moves of this file end a walk, since they lose a write that a reader has been given.

// recovery is time enough for restarted nodes to find each other, and to catch up if they can.
const recovery = 5 * time.Second

// snapshot copies the disks of running nodes. Its result starts them again on the copies.
func (w *walk) snapshot(nodes ...int) (restore func()) {
	disks := map[int]*fakedisk.Disk{}
	for _, i := range nodes {
		disks[i] = w.Machine(i).Disk.Clone()
	}
	return func() {
		w.journal.note("%v go back to copies of their disks", nodes)
		for _, i := range nodes {
			w.Crash(i)
			w.Machine(i).Disk = disks[i]
		}
		for _, i := range nodes {
			w.Start(i)
		}
	}
}

// give returns a reader that has been given a new write of a key, or nil if that failed.
func (w *walk) give(via int, key string) *reader {
	if !w.put(via, key, false) {
		return nil
	}
	r := w.newReader()
	r.catchUp()
	return r
}

// rewind puts back snapshots of all the nodes, or of the only two that have a write.
func (w *walk) rewind() {
	key := w.newKey("a")
	w.spread()
	victims, whole := w.Running(), w.dice.chance(0.6)
	unswept := w.Hold(stage.Exchanges()) // a node that is far behind the others would refuse to start
	if whole {
		unswept.Lift()
	} else {
		owners := w.Owners(key)
		victims = owners[:2]
		w.Hold(stage.Any[*wire.Store]().To(owners[2]))
	}
	restore := w.snapshot(victims...)
	if whole && w.dice.chance(0.5) {
		w.spread()
	}
	r := w.give(victims[0], key)
	if r == nil {
		return
	}
	mirrored := whole && w.copier.saved != nil
	if mirrored {
		w.copier.catchUp()
	}
	restore()
	if !whole {
		unswept.Lift()
		w.Pass(recovery)
		unheard := w.Hold(stage.Any[*wire.GetChanges]().To(victims[1]))
		if answer, err := w.Client(victims[0]).Changes(w.t.Context(), walked, r.cursor, "prefix="+r.prefix); err == nil {
			r.cursor = answer.Cursor
		}
		unheard.Lift()
	}
	w.Hold(stage.Exchanges()) // sweeps would soon bring the cluster to the cursor's epoch
	r.expectGone(key)
	if mirrored {
		if err := w.copier.run(w.t.Context(), true); err == nil || !strings.Contains(err.Error(), "the only copy") {
			w.t.Fatalf("a mirror goes on from a source that has lost writes: %v", err)
		}
	}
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
	r.expectGone(key)
}

// expectGone demands a 410 before long. A reader may first be told to wait, and need not hear every member in each step.
func (r *reader) expectGone(lost string) {
	const steps = 5
	w := r.w
	var answers []error
	for range steps {
		w.Pass(recovery / steps)
		_, err := w.Client(w.anyNode()).Changes(w.t.Context(), walked, r.cursor, "prefix="+r.prefix)
		answers = append(answers, err)
	}
	if !slices.ContainsFunc(answers, func(err error) bool { return workload.StatusOf(err) == http.StatusGone }) {
		w.t.Fatalf("%s has been lost, and a reader that was given it is not refused: %v", lost, answers)
	}
}
