package badgerdb

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/kvd/kvd/storage/internal/kv"
)

func TestDeletedLargeValuesGiveTheirSpaceBackDespiteATrickleOfWrites(t *testing.T) {
	t.Parallel()
	e, value := stillBadger(t, t.TempDir()), noise(1<<20)
	e.StartReclaiming()
	must(t, e.Write(append(rows("gone", 20, value), rows("kept", 2, value)...)))
	must(t, e.Write(rows("gone", 20, nil)))

	eventually(t, "the first value log is collected", func() bool {
		must(t, e.Write(rows("clock", 1, []byte("now"))))
		_, err := os.Stat(filepath.Join(e.dir, "000001.vlog"))
		use := e.usage()
		return errors.Is(err, os.ErrNotExist) && use.tables+use.logs < 8<<20
	})
	got, err := e.Get([]byte("kept00001"))
	if err != nil || !bytes.Equal(got, value) {
		t.Fatalf("a live value came through collection as %d bytes, %v", len(got), err)
	}
}

func TestDeletedSmallRowsGiveTheirSpaceBackWhenIdle(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e := stillBadger(t, dir)
	for _, prefix := range []string{"a", "b", "c"} {
		must(t, e.Write(rows(prefix, 2000, noise(1000))))
	}
	must(t, e.Close()) // which makes a table of them
	e = stillBadger(t, dir)
	before := e.usage().tables
	for _, prefix := range []string{"a", "b", "c"} {
		must(t, e.Write(rows(prefix, 2000, nil)))
	}
	must(t, e.reclaim(true))
	if after := e.usage().tables; after > before/4 {
		t.Fatalf("tables went from %d to %d bytes", before, after)
	}
}

// Collection copies a value that a tombstone already hides to the top of the
// tree. A compaction then drops the tombstone, which has nothing left below it.
func TestCollectionDoesNotBringADeletedRowBack(t *testing.T) {
	t.Parallel()
	dir, value := t.TempDir(), noise(64<<10)
	e := stillBadger(t, dir)
	must(t, e.Write(append(rows("early", 100, value), rows("late", 3, value)...)))
	must(t, e.Write(rows("early", 100, nil)))
	must(t, e.exposeGarbage(true))
	must(t, e.Write(rows("late", 3, nil)))
	must(t, e.Close()) // which puts the tombstones in a table
	e = stillBadger(t, dir)
	must(t, e.collect())
	e.db.SetDiscardTs(e.version)
	must(t, e.db.Flatten(1))

	key := []byte("late00000")
	inBadger := func() error {
		return e.db.View(func(txn *badger.Txn) error { _, err := txn.Get(rowKey(key)); return err })
	}
	if err := inBadger(); err != nil {
		t.Fatalf("Badger no longer revives the row, so witnesses may not be needed: %v", err)
	}
	must(t, e.Close())
	e = stillBadger(t, dir)
	if _, err := e.Get(key); !errors.Is(err, kv.ErrNotFound) || count(t, e, "late") != 0 {
		t.Fatalf("a deleted row is back: Get returns %v, and a scan finds %d", err, count(t, e, "late"))
	}

	must(t, e.Write([]kv.Op{{Key: []byte("late00001"), Value: value}, {Key: []byte("late00002"), Value: []byte("small")}}))
	must(t, e.buryRevived())
	if err := inBadger(); !errors.Is(err, badger.ErrKeyNotFound) {
		t.Errorf("the revived row keeps its space: %v", err)
	}
	if n := count(t, e, "late"); n != 2 {
		t.Errorf("%d of the 2 rows that were written again are left", n)
	}
}

func TestAFewLargeValuesAreNoticedAmongManySmallOnes(t *testing.T) {
	e := stillBadger(t, t.TempDir())
	must(t, e.Write(rows("large", 8, noise(1<<20))))
	must(t, e.Write(append(rows("a", 1000, []byte("v")), rows("large", 8, []byte("gone"))...)))
	if dead := e.garbage.large.Load(); dead>>20 != 8 {
		t.Fatalf("%d bytes count as dead, want 8 MiB", dead)
	}
}

func TestValuesDeletedBeforeARestartGiveTheirSpaceBackAfterIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e := stillBadger(t, dir)
	must(t, e.Write(rows("k", 24, noise(1<<20))))
	must(t, e.Write(rows("k", 24, []byte("tombstone"))))
	must(t, e.Close())
	e = stillBadger(t, dir)
	must(t, e.reclaim(true))
	if use := e.usage(); use.tables+use.logs > 4<<20 {
		t.Fatalf("%+v bytes are still in use", use)
	}
	must(t, e.Close())
	if dead := stillBadger(t, dir).garbage.large.Load(); dead != 0 {
		t.Fatalf("after another restart %d bytes count as dead again", dead)
	}
}

func TestGarbledCountsOfGarbageDoNotHangCollection(t *testing.T) {
	dir := t.TempDir()
	must(t, stillBadger(t, dir).Close())
	edit(t, filepath.Join(dir, discardFile), func(data []byte) { copy(data, "a few stray bytes") })
	must(t, stillBadger(t, dir).collect())
}

func TestCollectingADamagedLogKeepsItsIntactValues(t *testing.T) {
	t.Parallel()
	e, value := stillBadger(t, t.TempDir()), noise(64<<10)
	must(t, e.Write(rows("gone", 100, value)))
	must(t, e.Write(rows("kept", 3, value)))
	must(t, e.Write(rows("gone", 100, nil)))
	must(t, e.exposeGarbage(true))
	path := filepath.Join(e.dir, valueLogs.name(1))
	edit(t, path, func(data []byte) { clear(data[1<<20:][:4096]) })
	must(t, e.collect())
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("the log was not collected: %v", err)
	}
	for _, op := range rows("kept", 3, value) {
		if got, err := e.getAt(e.Version(), op.Key, 0); !bytes.Equal(got.Value, value) {
			t.Errorf("%s came through collection as %d bytes, %v", op.Key, len(got.Value), err)
		}
	}
	if n := count(t, e, "gone"); n != 0 {
		t.Errorf("%d deleted rows are back", n)
	}
}

func TestAnIdlePassGivesWayToWritesAndIsRepeated(t *testing.T) {
	t.Parallel()
	e := stillBadger(t, t.TempDir())
	for range 4 {
		must(t, e.Write(rows("k", 2000, noise(1000))))
	}
	must(t, e.exposeGarbage(true))
	must(t, e.Write(rows("k", 2000, nil)))
	e.garbage.small.Store(idleGarbageBytes)
	e.Busy(resumedBytes)
	must(t, e.reclaim(true))
	if dead, used := e.garbage.small.Load(), e.usage().tables; dead != idleGarbageBytes || used < 2000*1000 {
		t.Fatalf("the pass went on: %d bytes count as dead, and the tables have %d", dead, used)
	}
	e.garbage.written.Store(0)
	must(t, e.reclaim(true))
	if dead, used := e.garbage.small.Load(), e.usage().tables; dead != 0 || used > 1<<20 {
		t.Fatalf("after the next pass %d bytes count as dead, and the tables have %d", dead, used)
	}
}
