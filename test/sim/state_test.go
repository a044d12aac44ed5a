package sim

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// storeProps gives a new bucket properties, which are often so large that the nodes
// soon take a snapshot of their state, and have to send it in several pages.
func (w *world) storeProps(via *machine) { w.newBucket(via, oneOf(w.dice, 1, 100<<10, 600<<10)) }

// touchState asks for a small change, so that the members vote and fetch a state.
func (w *world) touchState(*machine) { w.newBucket(w.anyMachine(), 1) }

func (w *world) newBucket(via *machine, size int) {
	n := via.Node()
	if n == nil {
		return
	}
	scope := ring.Scope{Bucket: fmt.Sprint("bucket-", w.dice.Uint64())}
	props := map[string]string{"filler": strings.Repeat("x", size)}
	w.faulting.Go(func() {
		err := n.UpdateProps(w.calm, scope, func(map[string]string) (map[string]string, error) { return props, nil })
		w.journal.note("properties for %s through %s: %v", scope.Bucket, via.Name, err)
		if err == nil {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.configured = append(w.configured, scope)
		}
	})
}

// forkStates gives machines that have fallen behind another state under the number of
// their own, as if they had taken it from members that were since restored from older copies.
func (w *world) forkStates() {
	for w.pause(w.length / 2) {
		m, back := w.anyMachine(), make(chan struct{})
		if m.interrupt(outage{meanwhile: func() {
			defer close(back)
			if w.pause(w.length / 4) {
				w.forkState(m)
			}
		}}) {
			w.journal.note("%s goes down while the state changes", m.Name)
			w.touchState(m)
			<-back
		}
	}
}

// forkState does nothing unless all the others have a later epoch, as m's state could otherwise spread.
func (w *world) forkState(m *machine) {
	disk := m.Disk.Clone()
	w.onDisk(disk, func(db *storage.DB) error {
		state, err := membership.Load(db)
		if state == nil || slices.ContainsFunc(w.inService(), func(other *machine) bool {
			return other != m && (other.Node() == nil || other.Node().State().Epoch() <= state.Epoch())
		}) {
			return err
		}
		odd, err := state.WithProps(ring.Scope{Bucket: "never-agreed"}, map[string]string{"on": m.Name})
		if err != nil {
			return err
		}
		whole, _ := odd.Page(ring.Key{}, math.MaxInt)
		whole.Epoch = state.Epoch()
		if odd, err = state.Apply(whole); err != nil {
			return err
		}
		w.journal.note("%s gets another epoch %d than its peers had", m.Name, odd.Epoch())
		return membership.Save(w.ended, db, odd)
	})
	w.equip(m, disk)
}

// agreeOnState demands that every node has each acknowledged change of properties, and
// that those at the newest epoch have the very same state, however they came by it.
func (w *world) agreeOnState() error {
	newest := w.newest()
	want, _ := newest.MarshalBinary() // never fails
	for _, m := range w.running() {
		state := m.Node().State()
		for _, scope := range w.configured {
			if _, ok := state.Props(scope); !ok {
				return fmt.Errorf("%s lacks the properties of %s", m.Name, scope.Bucket)
			}
		}
		got, _ := state.MarshalBinary()
		if state.Epoch() == newest.Epoch() && !bytes.Equal(got, want) {
			return fmt.Errorf("%s has another epoch %d than its peers", m.Name, state.Epoch())
		}
	}
	return nil
}
