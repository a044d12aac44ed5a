package sim

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/kvd/kvd/ring"
)

// storeProps gives a new bucket properties, which are often so large that the nodes
// soon take a snapshot of their state, and have to send it in several pages.
func (w *world) storeProps(via *machine) {
	n := via.Node()
	if n == nil {
		return
	}
	scope := ring.Scope{Bucket: fmt.Sprint("bucket-", w.dice.Uint64())}
	props := map[string]string{"filler": strings.Repeat("x", oneOf(w.dice, 1, 100<<10, 600<<10))}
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
