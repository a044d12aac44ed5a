package storagetest

import (
	"bytes"
	"fmt"
	"strings"
	"sync"

	"github.com/google/btree"

	"github.com/kvd/kvd/storage/internal/kv"
)

const (
	baseExt    = ".base"
	treeDegree = 16
	freeBytes  = 1 << 40
)

type rows = btree.BTreeG[kv.Op]

// A Base puts each write in a new file, and like Badger syncs the file but not its name.
type Base struct {
	dir *Dir

	mu      sync.Mutex
	rows    *rows
	version uint64
	failure error
}

func baseFile(version uint64) string { return fmt.Sprintf("%06d%s", version, baseExt) }

// OpenBase returns the base as of the last write before the first whose file is missing.
func (d *Dir) OpenBase() *Base {
	d.mu.Lock()
	defer d.mu.Unlock()
	b := &Base{dir: d, rows: btree.NewG(treeDegree, func(a, b kv.Op) bool { return bytes.Compare(a.Key, b.Key) < 0 })}
	for f := d.names[baseFile(1)]; f != nil; f = d.names[baseFile(b.version+1)] {
		b.rows = f.rows
		b.version++
	}
	b.rows = b.rows.Clone()
	last := baseFile(b.version)
	for name := range d.names {
		if name > last && strings.HasSuffix(name, baseExt) {
			delete(d.names, name)
			delete(d.synced, name)
		}
	}
	return b
}

// Write applies the ops in one step.
func (b *Base) Write(ops []kv.Op) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure != nil {
		return b.failure
	}
	return b.dir.step(Naming, func() {
		for _, op := range ops {
			if op.Delete {
				b.rows.Delete(op)
			} else {
				b.rows.ReplaceOrInsert(op)
			}
		}
		b.version++
		b.dir.names[baseFile(b.version)] = &file{dir: b.dir, rows: b.rows.Clone()}
	})
}

// GetUpTo returns a value of any size, since all are in memory.
func (b *Base) GetUpTo(key []byte, _ int) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	op, found := b.rows.Get(kv.Op{Key: key})
	switch {
	case b.failure != nil:
		return nil, b.failure
	case !found:
		return nil, kv.ErrNotFound
	}
	return op.Value, nil
}

// Snapshot returns the rows as they are now.
func (b *Base) Snapshot() (kv.Snapshot, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return snapshot{b.rows.Clone()}, b.failure
}

type snapshot struct{ rows *rows }

func (s snapshot) Scan(prefix, from []byte, visit kv.Visitor) error {
	s.rows.AscendGreaterOrEqual(kv.Op{Key: from}, func(op kv.Op) bool {
		return bytes.HasPrefix(op.Key, prefix) && visit(op.Key, op.Value)
	})
	return nil
}

func (s snapshot) ScanBack(from, to []byte, visit kv.Visitor) error {
	s.rows.DescendLessOrEqual(kv.Op{Key: to}, func(op kv.Op) bool {
		return bytes.Equal(op.Key, to) || bytes.Compare(op.Key, from) >= 0 && visit(op.Key, op.Value)
	})
	return nil
}

func (snapshot) Release() {}

// Version counts the writes.
func (b *Base) Version() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.version
}

// Fail makes every later call return the cause.
func (b *Base) Fail(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failure = cause
}

// Err returns the cause of a failure.
func (b *Base) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failure
}

// Cached finds nothing, as a Base has no cache.
func (b *Base) Cached([]byte) []byte { return nil }

// Busy does nothing.
func (b *Base) Busy(int64) {}

// Free returns plenty.
func (b *Base) Free() (int64, error) { return freeBytes, b.Err() }

// Probe fails only after Fail.
func (b *Base) Probe() error { return b.Err() }

// Close does nothing.
func (b *Base) Close() error { return nil }
