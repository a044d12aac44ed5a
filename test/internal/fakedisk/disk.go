// Package fakedisk is a disk in memory, for simulations. Like a real one it
// forgets what was not synced, and it can be slow, hang, fail, fill up and rot.
// It can also run the real journal. It works inside a testing/synctest bubble.
package fakedisk

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/kvd/kvd/storage"
)

const (
	defaultFree = 1 << 40
	treeDegree  = 16
)

var errCrashed = errors.New("fakedisk: crashed")

type row struct{ key, value []byte }

func (r row) size() int64 { return int64(len(r.key) + len(r.value)) }

// Disk outlives the engines that are opened on it, and so do its faults.
type Disk struct {
	mu        sync.Mutex
	rows      *btree.BTreeG[row] // only what is durable
	size      int64
	capacity  int64
	open      *engine
	files     *journaled // nil without a journal
	syncDelay func() time.Duration
	writeErr  error
	holds     int
	released  chan struct{} // closed when holds falls to zero
}

// New returns an empty, healthy disk on which a sync takes no time.
func New() *Disk {
	less := func(a, b row) bool { return bytes.Compare(a.key, b.key) < 0 }
	return &Disk{rows: btree.NewG(treeDegree, less), capacity: defaultFree}
}

// Open returns an engine on the disk. One that was still open crashes.
func (d *Disk) Open() storage.Engine {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open.stop(errCrashed)
	d.open = &engine{disk: d, stopped: make(chan struct{})}
	if d.files != nil {
		var err error
		if d.open.journal, err = d.reopen(); err != nil {
			d.open.stop(err)
		}
	}
	return d.open
}

// Crash kills the open engine at once. A write that was syncing is forgotten.
func (d *Disk) Crash() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open.stop(errCrashed)
}

// Clone returns a healthy disk with a copy of the durable rows.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Disk{rows: d.rows.Clone(), size: d.size, capacity: defaultFree}
}

// SetSyncDelay makes each write take as long as delay says. Nil means no time.
func (d *Disk) SetSyncDelay(delay func() time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.syncDelay = delay
}

// Hold blocks every sync until release is called. Holds may overlap.
func (d *Disk) Hold() (release func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.holds++; d.holds == 1 {
		d.released = make(chan struct{})
	}
	return sync.OnceFunc(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.holds--; d.holds == 0 {
			close(d.released)
		}
	})
}

// FailWrites makes writes and probes fail with err. Nil repairs the disk.
func (d *Disk) FailWrites(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writeErr = err
}

// SetFree sets the space left now. Writes use it up and deletes give it back.
// A DB is nearly full below 112 MiB, and fails below 24 MiB.
func (d *Disk) SetFree(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = d.size + bytes
}

// Corrupt flips a bit in the value of each row that matches, and counts them.
// Calling it again does not repair them. Like Keys, it leaves out the rows that
// package storage keeps for itself.
func (d *Disk) Corrupt(match func(key []byte) bool) int {
	n := 0
	for _, key := range d.Keys(nil) {
		if match(key) && d.rot(key) {
			n++
		}
	}
	return n
}

func (d *Disk) rot(key []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	r, _ := d.rows.Get(row{key: key})
	if len(r.value) == 0 {
		return false
	}
	// Counting up flips the lowest bit, and a second time does not undo the first.
	r.value = bytes.Clone(r.value)
	r.value[len(r.value)/2]++
	return d.write([]storage.Op{{Key: r.key, Value: r.value}}) == nil
}

// Lose deletes a row behind the back of its engine, and reports whether it could.
func (d *Disk) Lose(key []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.write([]storage.Op{{Key: key, Delete: true}}) == nil
}

// write needs the lock. A disk with a journal takes it only while an engine is open.
func (d *Disk) write(ops []storage.Op) error {
	if d.files != nil && len(ops) > 0 {
		if d.open == nil || d.open.cause != nil {
			return errCrashed
		}
		if err := d.files.write(d.open.journal, ops); err != nil {
			d.open.stop(err)
			return err
		}
	}
	d.apply(ops)
	return nil
}

func (d *Disk) apply(ops []storage.Op) {
	for _, op := range ops {
		r := row{op.Key, op.Value}
		var old row
		if op.Delete {
			old, _ = d.rows.Delete(r)
		} else {
			old, _ = d.rows.ReplaceOrInsert(r)
			d.size += r.size()
		}
		d.size -= old.size()
	}
}

// Keys returns the durable keys with the prefix, in order, except those that
// package storage keeps for itself.
func (d *Disk) Keys(prefix []byte) [][]byte {
	var keys [][]byte
	scan(d.snapshot(), prefix, []byte{1}, func(key, _ []byte) bool {
		keys = append(keys, bytes.Clone(key))
		return true
	})
	return keys
}

// Size returns the bytes in all durable keys and values.
func (d *Disk) Size() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.size
}

// snapshot costs nothing until the disk is next written.
func (d *Disk) snapshot() *btree.BTreeG[row] {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rows.Clone()
}

func scan(rows *btree.BTreeG[row], prefix, from []byte, visit func(key, value []byte) bool) {
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	rows.AscendGreaterOrEqual(row{key: from}, func(r row) bool {
		return bytes.HasPrefix(r.key, prefix) && visit(r.key, r.value)
	})
}

func scanBack(rows *btree.BTreeG[row], from, to []byte, visit func(key, value []byte) bool) {
	rows.DescendLessOrEqual(row{key: to}, func(r row) bool {
		return bytes.Equal(r.key, to) || bytes.Compare(r.key, from) >= 0 && visit(r.key, r.value)
	})
}
