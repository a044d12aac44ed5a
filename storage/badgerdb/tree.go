package badgerdb

import (
	"errors"
	"reflect"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"

	"github.com/kvd/kvd/storage/internal/kv"
)

// A tree is a view of Badger's own lists of tables, under Badger's own locks.
//
// Badger exports its tables' type but not these lists. Its summary of them is too slow to
// take for each read, and says nothing of compactions. So the fields are found by name,
// once; if an upgrade of Badger changes one, every Open fails, and so does every test.
type tree struct {
	memtables memtables
	levels    []level
	buffers   buffers

	compactions *sync.RWMutex
	inputs      *map[uint64]struct{} // the IDs of the tables that are being compacted
}

// A level's tables cannot be deleted while its lock is held. Those of level 0 may
// overlap. Those of any other level do not, and are in order.
type level struct {
	mu     *sync.RWMutex
	tables *[]*table.Table
	bytes  *int64
}

func treeOf(db *badger.DB) (t tree, err error) {
	err = kv.Recovering(func() error {
		controller := reflect.ValueOf(db).Elem().FieldByName("lc").Elem()
		for _, handler := range controller.FieldByName("levels").Seq2() {
			l := handler.Elem()
			t.levels = append(t.levels, level{field[sync.RWMutex](l, "RWMutex"), field[[]*table.Table](l, "tables"), field[int64](l, "totalSize")})
		}
		status := controller.FieldByName("cstatus")
		t.compactions, t.inputs = field[sync.RWMutex](status, "RWMutex"), field[map[uint64]struct{}](status, "tables")
		t.memtables, t.buffers = memtablesOf(db), buffersOf(db)
		return nil
	})
	if err != nil {
		return t, errors.Join(errors.New("this kvd was built with a version of Badger whose tables it cannot check"), err)
	}
	return t, nil
}

// field panics unless the struct has such a field.
func field[T any](of reflect.Value, name string) *T {
	f := of.FieldByName(name)
	return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Interface().(*T)
}

// visitFrom visits, newest first, each table of level 0 that does not end before a key with a version.
// In every other level it visits the first such table, and the next while visit asks for more.
//
// Rows only ever move down, and reach their new level before they leave the old. So
// going down, as Badger's own reads do, misses none.
func (t tree) visitFrom(key []byte, visit func(*table.Table) (more bool, err error)) error {
	for depth, l := range t.levels {
		if err := l.visitFrom(key, depth > 0, visit); err != nil {
			return err
		}
	}
	return nil
}

func (l level) visitFrom(key []byte, ordered bool, visit func(*table.Table) (more bool, err error)) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	tables := *l.tables
	reaches := func(i int) bool { return y.CompareKeys(tables[i].Biggest(), key) >= 0 }
	if !ordered {
		for i, each := range slices.Backward(tables) {
			if !reaches(i) {
				continue
			}
			if _, err := visit(each); err != nil {
				return err
			}
		}
		return nil
	}
	for _, each := range tables[sort.Search(len(tables), reaches):] {
		if more, err := visit(each); err != nil || !more {
			return err
		}
	}
	return nil
}

// hold returns the tables that match, and keeps them from being deleted until release.
func (t tree) hold(match func(*table.Table) bool) (held []*table.Table, release func()) {
	var all []*table.Table
	for _, l := range t.levels {
		l.mu.RLock()
		for _, each := range *l.tables {
			each.IncrRef()
			all = append(all, each)
		}
		l.mu.RUnlock()
	}
	for _, each := range all {
		if match(each) {
			held = append(held, each)
		}
	}
	return held, func() {
		for _, each := range all {
			_ = each.DecrRef() // the next start deletes a file that this could not
		}
	}
}

func (t tree) compacting(each *table.Table) bool {
	t.compactions.RLock()
	defer t.compactions.RUnlock()
	_, found := (*t.inputs)[each.ID()]
	return found
}

func (t tree) backlog() (b backlog) {
	var last int64
	for depth, l := range t.levels {
		l.mu.RLock()
		if depth == 0 {
			b.tables = len(*l.tables)
		}
		b.bytes, last = b.bytes+last, *l.bytes
		l.mu.RUnlock()
	}
	b.bytes -= last / (levelRatio - 1)
	return b
}

// keepLevelZeroApart stops Badger from merging the tables of level 0 with each other, as it does
// when they must wait for the level below. It would build the result on the heap, whole and with
// no rest. It spares tables that it takes for new, so they are dated ahead.
func (t tree) keepLevelZeroApart() {
	l, ahead := t.levels[0], time.Now().AddDate(1, 0, 0)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, each := range *l.tables {
		each.CreatedAt = ahead
	}
}
