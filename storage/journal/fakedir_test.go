package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"

	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
)

const sectorBytes = 512

var errDead = errors.New("the machine has stopped")

// A fakeDir is a directory in memory that knows what a power cut may undo.
type fakeDir struct {
	mu            sync.Mutex
	names, synced map[string]*fakeFile
	// steps is how many more changes and syncs succeed before the machine stops.
	steps int
}

type fakeFile struct {
	dir  *fakeDir
	data []byte
	// past is the content at the last sync, and before each write since. Any may be on the disk.
	past [][]byte
}

func newFakeDir() *fakeDir {
	return &fakeDir{names: map[string]*fakeFile{}, synced: map[string]*fakeFile{}}
}

func (d *fakeDir) step(change func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.steps == 0 {
		return errDead
	}
	d.steps--
	change()
	return nil
}

// cutPower keeps or forgets, each by itself, every name, length and sector that was not synced.
func (d *fakeDir) cutPower(random *rand.Rand) {
	all := maps.Clone(d.synced)
	maps.Copy(all, d.names)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if random.IntN(2) == 0 {
			d.names[name] = d.synced[name]
		}
		f := d.names[name]
		if f == nil {
			delete(d.names, name)
			continue
		}
		versions := slices.Concat(f.past, [][]byte{f.data})
		left := make([]byte, len(versions[random.IntN(len(versions))]))
		for at := 0; at < len(left); at += sectorBytes {
			if from := versions[random.IntN(len(versions))]; at < len(from) {
				copy(left[at:], from[at:min(at+sectorBytes, len(from))])
			}
		}
		d.names[name] = &fakeFile{dir: d, data: left}
	}
	d.synced = maps.Clone(d.names)
}

func (d *fakeDir) Names() ([]string, error) { return slices.Sorted(maps.Keys(d.names)), nil }

func (d *fakeDir) ReadFile(name string) ([]byte, error) {
	if f := d.names[name]; f != nil {
		return bytes.Clone(f.data), nil
	}
	return nil, fs.ErrNotExist
}

func (d *fakeDir) OpenFile(name string, flags int) (disk.File, error) {
	var f *fakeFile
	var refusal error
	err := d.step(func() {
		switch f = d.names[name]; {
		case f == nil && flags&os.O_CREATE == 0:
			refusal = fs.ErrNotExist
		case f == nil:
			f = &fakeFile{dir: d}
			d.names[name] = f
		case flags&os.O_EXCL != 0:
			refusal = fs.ErrExist
		case flags&os.O_TRUNC != 0:
			f.past, f.data = append(f.past, f.data), nil
		}
	})
	return f, cmp.Or(err, refusal)
}

func (d *fakeDir) Rename(from, to string) error {
	return d.step(func() {
		d.names[to] = d.names[from]
		delete(d.names, from)
	})
}

func (d *fakeDir) Remove(name string) error { return d.step(func() { delete(d.names, name) }) }

func (d *fakeDir) Sync() error { return d.step(func() { d.synced = maps.Clone(d.names) }) }

func (f *fakeFile) WriteAt(b []byte, at int64) (int, error) {
	return len(b), f.dir.step(func() {
		f.past = append(f.past, bytes.Clone(f.data))
		f.data = append(f.data, make([]byte, max(0, int(at)+len(b)-len(f.data)))...)
		copy(f.data[at:], b)
	})
}

func (f *fakeFile) Sync() error { return f.dir.step(func() { f.past = nil }) }

func (f *fakeFile) Close() error { return nil }

// A fakeBase puts each write in a new file, and like Badger syncs the file but not its name.
type fakeBase struct {
	Base // the test calls no other method
	dir  *fakeDir

	mu      sync.Mutex
	rows    map[string]string
	version uint64
	failure error
}

func baseFile(version uint64) string { return fmt.Sprintf("%06d.base", version) }

func openFakeBase(dir *fakeDir) *fakeBase {
	b := &fakeBase{dir: dir, rows: map[string]string{}}
	for {
		data, err := dir.ReadFile(baseFile(b.version + 1))
		if err != nil {
			break
		}
		ops, _ := parseFile(data, 0, true)
		applyTo(b.rows, ops)
		b.version++
	}
	for name := range dir.names {
		if name > baseFile(b.version) && name[len(name)-len(".base"):] == ".base" {
			delete(dir.names, name)
			delete(dir.synced, name)
		}
	}
	return b
}

func applyTo(rows map[string]string, ops []kv.Op) {
	for _, op := range ops {
		if rows[string(op.Key)] = string(op.Value); op.Delete {
			delete(rows, string(op.Key))
		}
	}
}

func (b *fakeBase) Write(ops []kv.Op) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, _ := journalOf(ops)
	return cmp.Or(b.failure, b.dir.step(func() {
		if b.failure == nil {
			b.version++
			b.dir.names[baseFile(b.version)] = &fakeFile{dir: b.dir, data: data}
			applyTo(b.rows, ops)
		}
	}))
}

func (b *fakeBase) Version() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.version
}

func (b *fakeBase) Fail(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failure = cause
}

func (b *fakeBase) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failure
}

func (b *fakeBase) Busy(int64)           {}
func (b *fakeBase) Free() (int64, error) { return 2 * journalFreeBytes, nil }
func (b *fakeBase) Close() error         { return nil }
