package sim

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/workload"
)

// patience is the simulated time that each step of recovery may take. It allows for one scrub.
const patience = 3 * time.Minute

// heal ends every fault.
func (w *world) heal() {
	w.becalm()
	w.faulting.Wait()
	w.net.heal()
	w.journal.note("all faults end")
}

// hurryClocks is a check that always passes. It sets all wall clocks forward
// together, so that the retry window passes without the cost of many idle sweeps.
func (w *world) hurryClocks() error {
	for _, m := range w.inService() {
		m.Skew.Add(int64(2 * time.Second))
	}
	return nil
}

// await polls until all checks pass at once, and returns the last complaint if they never do.
func await(checks ...func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		var err error
		for _, check := range checks {
			if err = check(); err != nil {
				break
			}
		}
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("no progress in %s: %w", patience, err)
		}
		time.Sleep(pause)
	}
}

// settled demands that the members are exactly the machines in service, and agree that nothing moves.
func (w *world) settled() error {
	machines := w.inService()
	if i := slices.IndexFunc(machines, func(m *machine) bool { return !m.Running() }); i >= 0 {
		return fmt.Errorf("%s has not started", machines[i].Name)
	}
	newest := w.newest()
	for _, m := range machines {
		if state := m.Node().State(); state.Layout() != newest.Layout() {
			return fmt.Errorf("%s is still at epoch %d of %d", m.Name, state.Epoch(), newest.Epoch())
		}
	}
	if !newest.Settled() || len(newest.Members()) != len(machines) {
		return fmt.Errorf("epoch %d has not settled on the %d machines in service: %+v", newest.Epoch(), len(machines), newest.Members())
	}
	return nil
}

// numbers returns a check that the cluster has so many members.
func (w *world) numbers(want int) func() error {
	return func() error {
		if members := len(w.newest().Members()); members != want {
			return fmt.Errorf("there are %d members, want %d", members, want)
		}
		return nil
	}
}

// none returns a check that no node holds any of something.
func (w *world) none(what string, count func(admin.Status) int64) func() error {
	return func() error {
		for _, m := range w.running() {
			status, err := m.Node().Status(w.ended)
			if err != nil {
				return err
			}
			if n := count(status); n != 0 {
				return fmt.Errorf("%s holds %d %s", m.Name, n, what)
			}
		}
		return nil
	}
}

// A disagreement is a key whose owners differ.
type disagreement struct {
	target workload.Target
	copies []admin.Copy
}

func (d disagreement) Error() string {
	return fmt.Sprintf("the owners of %s differ: %+v", d.target, d.copies)
}

// agreeOn returns a check that all owners hold the same version of each key.
func (w *world) agreeOn(targets []workload.Target) func() error {
	return func() error {
		running := w.running()
		if len(running) == 0 {
			return errors.New("no node is running")
		}
		for _, target := range targets {
			found, err := w.client(running[0]).Inspect(w.ended, target.Key)
			if err != nil {
				return err
			}
			for _, c := range found.Copies {
				first := found.Copies[0]
				c.Node, c.Receipts = first.Node, first.Receipts
				if c.State == "damaged" || c.State == "no answer" || !reflect.DeepEqual(c, first) {
					return disagreement{target, found.Copies}
				}
			}
		}
		return nil
	}
}
