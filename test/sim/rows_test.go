package sim

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	// foundDamage is what a node logs when it notices that it has lost records.
	foundDamage = "found damaged records"
	// readLogEvery is far less than the time between two exchanges.
	readLogEvery = 100 * time.Millisecond
)

// loseRow takes an object from an owner's disk, leaving no trace but its listing row. Only the scrub
// can notice that. From then on the owner must not say that the key is absent, and it must get it back.
//
// Until then it counts as one that never had the key, which no promise survives. So this comes after
// the last request, and only in runs that sweep seldom, where the minute until the scrub costs little.
func (w *world) loseRow(targets []workload.Target) error {
	if !w.has(lostRows) || w.has(sweeps) || w.has(corruption) {
		return nil
	}
	target, m := oneOf(w.dice, targets...), w.anyMachine()
	for range len(targets) * maxMachines {
		if state, err := w.stateOn(m, target); err != nil || state == "value" {
			break
		}
		target, m = oneOf(w.dice, targets...), w.anyMachine()
	}
	disk, name := m.disk.Load(), object.Key{Bucket: target.Key.Bucket, Name: target.Key.Name}.Bytes()
	rows := disk.Keys([]byte("d"))
	i := slices.IndexFunc(rows, func(row []byte) bool { return bytes.HasSuffix(row, name) })
	if i < 0 || !disk.Lose(rows[i]) {
		return nil
	}
	// A scrub runs soon after a start, and then hardly ever.
	w.bounce(m)
	w.journal.note("%s has lost the row of %s", m.Name, target)
	for deadline := time.Now().Add(patience); !strings.Contains(w.journal.String(), foundDamage); {
		if time.Sleep(readLogEvery); time.Now().After(deadline) {
			return fmt.Errorf("%s never notices that it has lost %s", m.Name, target)
		}
	}
	time.Sleep(readLogEvery) // for the sync
	if state, err := w.stateOn(m, target); err != nil || state == "absent" {
		return errors.Join(fmt.Errorf("%s knows that it has lost a row, and says of %s: %s", m.Name, target, state), err)
	}
	return await(w.agreeOn(targets))
}

// stateOn returns what m says of its copy of a key, or nothing unless it is an owner.
func (w *world) stateOn(m *machine, target workload.Target) (string, error) {
	found, err := w.client(m).Inspect(w.ended, target.Key)
	if i := slices.IndexFunc(found.Copies, func(c admin.Copy) bool { return c.Node == m.Name }); i >= 0 {
		return found.Copies[i].State, nil
	}
	return "", err
}
