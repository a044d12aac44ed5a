package badgerdb

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/skl"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
)

// Badger's flags on an entry.
const (
	deleted    = 1 << 0
	inValueLog = 1 << 1
)

// An entry is one version of a key. Its Version is 0 if there is none.
type entry y.ValueStruct

func (e entry) live() bool { return e.Version != 0 && e.Meta&deleted == 0 }

// memtables is a view of Badger's own, like a tree.
type memtables struct {
	mu           *sync.RWMutex
	active, full reflect.Value // a pointer to one, and a slice of such
	rows         int           // which of its fields is the skip list
}

// memtablesOf panics if Badger has no such fields.
func memtablesOf(db *badger.DB) memtables {
	of := reflect.ValueOf(db).Elem()
	m := memtables{mu: field[sync.RWMutex](of, "lock"), active: of.FieldByName("mt"), full: of.FieldByName("imm")}
	rows, _ := m.active.Type().Elem().FieldByName("sl")
	if rows.Type != reflect.TypeFor[*skl.Skiplist]() || m.full.Type().Elem() != m.active.Type() {
		panic("its memtables have changed")
	}
	m.rows = rows.Index[0]
	return m
}

func (m memtables) find(sought []byte) entry {
	m.mu.RLock()
	defer m.mu.RUnlock()
	in := func(memtable reflect.Value) entry {
		return entry((*skl.Skiplist)(memtable.Elem().Field(m.rows).UnsafePointer()).Get(sought))
	}
	newest := in(m.active)
	for i := m.full.Len() - 1; i >= 0; i-- {
		if e := in(m.full.Index(i)); e.Version > newest.Version {
			newest = e
		}
	}
	newest.Value = bytes.Clone(newest.Value)
	return newest
}

// find returns the newest entry of a key as of a version, having checked every block that could
// hold it. Badger's own lookup reads all the older entries too, and so costs more as the tree grows.
func (g *guard) find(key []byte, version uint64) (entry, error) {
	sought, hash := y.KeyWithTs(key, version), y.Hash(key)
	newest := g.tree.memtables.find(sought)
	err := g.tree.visitFrom(sought, func(t *table.Table) (more bool, err error) {
		if t.MaxVersion() <= newest.Version || bytes.Compare(key, y.ParseKey(t.Smallest())) < 0 {
			return false, nil
		}
		return false, g.check(t, func(c *tableCheck) error {
			if c.lacks(hash) {
				return nil
			}
			if t.DoesNotHave(hash) {
				return errIndex
			}
			if _, err := c.checkRange(sought, sought); err != nil {
				return err
			}
			it := t.NewIterator(table.NOCACHE)
			defer func() { _ = it.Close() }() // its level still holds the table
			if it.Seek(sought); !it.Valid() {
				return errIndex
			}
			if found := y.ParseTs(it.Key()); y.SameKey(sought, it.Key()) && found > newest.Version {
				newest = entry(it.ValueCopy())
				newest.Version = found
			}
			return nil
		})
	})
	return newest, err
}
