package badgerdb

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
)

func TestRestsFollowEachOtherUntilTheStoreCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slack, closing := 1.0, make(chan struct{})
		p := newPacer(func() float64 { return slack }, closing)
		fiveRests := func(work, want time.Duration) {
			t.Helper()
			start := time.Now()
			var compaction sync.WaitGroup
			for range 5 {
				compaction.Go(func() { p.rest(work) })
			}
			if compaction.Wait(); time.Since(start) != want {
				t.Errorf("with a slack of %v, five rests after %v took %v, want %v", slack, work, time.Since(start), want)
			}
		}
		fiveRests(10*time.Millisecond, 600*time.Millisecond)
		fiveRests(time.Minute, 5*maxRest)
		slack = 0.25
		fiveRests(10*time.Millisecond, 150*time.Millisecond)
		close(closing)
		fiveRests(time.Minute, 0)
	})
}

func TestALullComesOnlyAfterTheLastRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := newPacer(func() float64 { return 1 }, nil), time.Now()
		go func() {
			for range 4 {
				time.Sleep(lullTime / 2)
				p.rest(time.Minute)
			}
		}()
		p.awaitLull()
		if took, want := time.Since(start), 4*(lullTime/2+maxRest)+lullTime; took != want {
			t.Errorf("it came after %v, want %v", took, want)
		}
	})
}

func TestRestsEndBeforeWritesStallOrTheDiskFills(t *testing.T) {
	const plenty = 1 << 40
	stall := badgerOptions(Config{}).NumLevelZeroTablesStall
	for _, c := range []struct {
		backlog backlog
		free    int64
		want    float64
	}{
		{backlog{3, 100 << 20}, plenty, 1},
		{backlog{0, -1 << 30}, plenty, 1},
		{backlog{3, 192 << 20}, plenty, 0.5},
		{backlog{3, 1 << 30}, plenty, 0},
		{backlog{12, 0}, plenty, 0.5},
		{backlog{stall - 8, 0}, plenty, 0},
		{backlog{3, 100 << 20}, 512 << 20, 0},
		{backlog{0, -1 << 20}, disk.NearlyFullBytes, 0},
	} {
		if got := c.backlog.slack(c.free); got != c.want {
			t.Errorf("%+v with %d MiB free leaves a slack of %v, want %v", c.backlog, c.free>>20, got, c.want)
		}
	}
}

func TestWritesGoOnWhileACompactionRests(t *testing.T) {
	t.Parallel()
	s := uncompacted(t, twoTables(t))
	s.pacer.turn <- struct{}{}
	resume := sync.OnceFunc(func() { <-s.pacer.turn })
	defer resume()
	for range 2 {
		must(t, s.flush())
	}
	eventually(t, "a compaction has begun", func() bool {
		inputs, release := s.guard.tree.hold(s.guard.tree.compacting)
		defer release()
		return len(inputs) > 0
	})
	must(t, s.flush())
	if got := s.guard.tree.backlog(); got.tables != 5 || got.bytes != s.usage().tables {
		t.Errorf("the backlog is %+v, want 5 tables of %d bytes", got, s.usage().tables)
	}
	resume()
	eventually(t, "the backlog is gone", func() bool { return s.guard.tree.backlog().tables < 3 })
	must(t, readAll(t, s, "get"))
}

func TestTablesThatWaitInLevelZeroAreNotMergedThere(t *testing.T) {
	t.Parallel()
	s := stillBadger(t, t.TempDir())
	tree := s.guard.tree
	// An empty range overlaps all others, so the last level seems busy for good.
	statuses := reflect.ValueOf(s.db).Elem().FieldByName("lc").Elem().FieldByName("cstatus").FieldByName("levels")
	ranges := statuses.Index(statuses.Len() - 1).Elem().FieldByName("ranges")
	tree.compactions.Lock()
	reflect.NewAt(ranges.Type(), ranges.Addr().UnsafePointer()).Elem().Set(reflect.MakeSlice(ranges.Type(), 1, 1))
	tree.compactions.Unlock()
	age := func() {
		tree.levels[0].mu.Lock()
		defer tree.levels[0].mu.Unlock()
		for _, each := range *tree.levels[0].tables {
			each.CreatedAt = each.CreatedAt.Add(-time.Hour)
		}
	}
	for range 4 {
		must(t, s.flush())
		tree.keepLevelZeroApart()
	}
	age()
	time.Sleep(1200 * time.Millisecond) // Badger's compactors start within a second
	if n := tree.backlog().tables; n != 4 {
		t.Fatalf("level 0 has %d tables, want 4", n)
	}
	for range 366 * 24 {
		age()
	}
	eventually(t, "Badger merges the tables that are old", func() bool { return tree.backlog().tables == 1 })
}

func TestABufferThatAMemtableHasGrownShrinksInTheNextCompaction(t *testing.T) {
	t.Parallel()
	s := uncompacted(t, twoTables(t))
	b := s.guard.tree.buffers
	grown := b.pool.Get(b.size, "")
	for range 20 {
		grown.Allocate(1 << 20)
	}
	b.pool.Return(grown)
	s.heard.Debugf("[%d] LOG Compact. Added %d keys. Skipped %d keys. Iteration took: %v", 0, 0, 0, time.Duration(0))
	must(t, s.Close())
	if size := grown.Allocated(); size != 8<<20 {
		t.Errorf("it has %d MiB, want 8", size>>20)
	}
}

// Badger's Open hands each memtable to its flusher, which waits for a compaction, which waits for Open.
func TestAStoreThatCrashedWhileWritesWereStalledOpens(t *testing.T) {
	t.Parallel()
	s, crashed := stillBadger(t, t.TempDir()), t.TempDir()
	s.pacer.turn <- struct{}{}
	defer func() { <-s.pacer.turn }()
	opt := s.db.Opts()
	for s.guard.tree.backlog().tables < opt.NumLevelZeroTablesStall {
		must(t, s.flush())
	}
	matching := func(pattern string) []string {
		paths, err := filepath.Glob(filepath.Join(s.dir, pattern))
		must(t, err)
		return paths
	}
	for len(matching("*.mem")) < opt.NumMemtables+2 {
		must(t, s.commit(fillerBytes, nil, filler(kv.LargeRecordBytes-1)))
	}
	// The manifest comes first, since one more table may be on its way.
	for _, pattern := range []string{badger.ManifestFilename, "*.sst", "*.mem"} {
		for _, path := range matching(pattern) {
			data, err := os.ReadFile(path)
			must(t, errors.Join(err, os.WriteFile(filepath.Join(crashed, filepath.Base(path)), data, 0o600)))
		}
	}
	if got, want := stillBadger(t, crashed).Version(), s.Version(); got != want {
		t.Errorf("it opened at version %d, want %d", got, want)
	}
}
