// Package storagetest has what a journal needs to run in memory, through crashes and
// power cuts: a directory that knows what has not been synced, and a base in it.
package storagetest

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"

	"github.com/kvd/kvd/storage/internal/disk"
)

// ErrStopped is the failure of every step once the machine has stopped.
var ErrStopped = errors.New("the machine has stopped")

// A Step is one call that changes a directory or its files.
type Step uint8

// The kinds of step.
const (
	// Naming opens, renames or removes a file.
	Naming Step = iota
	Writing
	// Syncing is of a file or of the directory.
	Syncing
)

// A Dir is a directory in memory that knows what a power cut may undo.
type Dir struct {
	mu            sync.Mutex
	names, synced map[string]*file
	stopsBefore   func(Step) bool
	stopped       bool
}

// NewDir returns an empty directory on a machine that does not stop by itself.
func NewDir() *Dir { return &Dir{names: map[string]*file{}, synced: map[string]*file{}} }

// Boot starts the machine, which runs until stopsBefore says otherwise. That must not call the Dir.
func (d *Dir) Boot(stopsBefore func(Step) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopsBefore, d.stopped = stopsBefore, false
}

// Stop stops the machine now. As after the death of a process, nothing is lost until CutPower.
func (d *Dir) Stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopped = true
}

// Stopped reports whether the machine has stopped since it was booted.
func (d *Dir) Stopped() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stopped
}

func (d *Dir) step(kind Step, change func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopped = d.stopped || d.stopsBefore != nil && d.stopsBefore(kind); d.stopped {
		return ErrStopped
	}
	change()
	return nil
}

// Clone returns a copy in which the same things are not synced.
func (d *Dir) Clone() *Dir {
	d.mu.Lock()
	defer d.mu.Unlock()
	clone, copies := NewDir(), map[*file]*file{}
	copyOf := func(f *file) *file {
		if copies[f] == nil {
			copies[f] = &file{dir: clone, data: bytes.Clone(f.data), unsynced: slices.Clone(f.unsynced), rows: f.rows}
		}
		return copies[f]
	}
	for name, f := range d.names {
		clone.names[name] = copyOf(f)
	}
	for name, f := range d.synced {
		clone.synced[name] = copyOf(f)
	}
	return clone
}

// CutPower keeps or forgets, each by itself, every name, length and sector that was not synced.
func (d *Dir) CutPower(random *rand.Rand) {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := maps.Clone(d.synced)
	maps.Copy(all, d.names)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if random.IntN(2) == 0 {
			d.names[name] = d.synced[name]
		}
		if f := d.names[name]; f != nil {
			d.names[name] = &file{dir: d, data: f.remains(random), rows: f.rows}
		} else {
			delete(d.names, name)
		}
	}
	d.synced = maps.Clone(d.names)
}

// Put durably replaces a file, and takes no step.
func (d *Dir) Put(name string, data []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := &file{dir: d, data: data}
	d.names[name], d.synced[name] = f, f
}

// Names lists the directory, in order.
func (d *Dir) Names() ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.names)), nil
}

// ReadFile returns a file's content.
func (d *Dir) ReadFile(name string) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.names[name]; f != nil {
		return bytes.Clone(f.data), nil
	}
	return nil, fs.ErrNotExist
}

// OpenFile opens a file for writing.
func (d *Dir) OpenFile(name string, flags int) (disk.File, error) {
	var f *file
	var refusal error
	err := d.step(Naming, func() {
		switch f = d.names[name]; {
		case f == nil && flags&os.O_CREATE == 0:
			refusal = fs.ErrNotExist
		case f == nil:
			f = &file{dir: d}
			d.names[name] = f
		case flags&os.O_EXCL != 0:
			refusal = fs.ErrExist
		case flags&os.O_TRUNC != 0:
			f.unsynced, f.data = append(f.unsynced, undo{size: len(f.data), old: f.data}), nil
		}
	})
	return f, cmp.Or(err, refusal)
}

// Rename replaces the file named to, if there is one.
func (d *Dir) Rename(from, to string) error {
	return d.step(Naming, func() {
		d.names[to] = d.names[from]
		delete(d.names, from)
	})
}

// Remove deletes a file, if it exists.
func (d *Dir) Remove(name string) error { return d.step(Naming, func() { delete(d.names, name) }) }

// Sync makes the directory's names durable.
func (d *Dir) Sync() error { return d.step(Syncing, func() { d.synced = maps.Clone(d.names) }) }
