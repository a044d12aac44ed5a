package badgerdb

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/storage/internal/kv"
)

const guardedRows = 3000

func guardedValue(generation string) []byte { return append([]byte(generation), noise(60)...) }

// twoTables returns a directory whose second table replaces every row of its first.
func twoTables(t *testing.T) string {
	dir := t.TempDir()
	for _, generation := range []string{"old", "new"} {
		s := uncompacted(t, dir)
		must(t, s.Write(rows("k", guardedRows, guardedValue(generation))))
		must(t, s.Close())
	}
	return dir
}

func openCopy(t *testing.T, template string) *Store {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(template)))
	return uncompacted(t, dir)
}

// uncompacted opens a store that does not think two tables worth a compaction.
func uncompacted(t *testing.T, dir string) *Store {
	cfg := smallIn(dir)
	cfg.Small = false
	s, err := Open(cfg, Expected{})
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// edit changes a file in place, as rot would.
func edit(t *testing.T, path string, change func(data []byte)) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	change(data)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.Write(data)
	must(t, errors.Join(err, file.Close()))
}

// readAll reads by "scan", by "backward scan", or else by gets. It fails the test on a wrong answer, and returns the first error.
func readAll(t *testing.T, s *Store, how string) error {
	t.Helper()
	want, seen := rows("k", guardedRows, guardedValue("new")), 0
	visit := func(key, value []byte) bool {
		if seen == len(want) || !bytes.Equal(key, want[seen].Key) || !bytes.Equal(value, want[seen].Value) {
			t.Fatalf("row %d is %q = %.3q", seen, key, value)
		}
		seen++
		return true
	}
	var err error
	switch how {
	case "scan":
		err = scan(s, "k", visit)
	case "backward scan":
		slices.Reverse(want)
		err = scanBack(s, "k", "l", visit)
	default:
		for err == nil && seen < len(want) {
			var value []byte
			if value, err = s.Get(want[seen].Key); err == nil {
				visit(want[seen].Key, value)
			}
		}
	}
	if err == nil && seen < len(want) || errors.Is(err, kv.ErrNotFound) {
		t.Fatalf("row %d is missing", seen)
	}
	return err
}

func TestDamageToAnOpenTableNeverGivesAnOldRowOrNone(t *testing.T) {
	t.Parallel()
	template := twoTables(t)
	for seed := range uint64(72) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, random := openCopy(t, template), rand.New(rand.NewPCG(seed, 1))
			count(t, s, "k00000") // the guard learns of the tables while they are intact
			edit(t, filepath.Join(s.dir, tableFiles.name(2)), func(data []byte) {
				intact, err := newTableCheck(data)
				must(t, err)
				at := random.IntN(intact.blocksEnd)
				if seed&2 != 0 {
					at = intact.blocksEnd + random.IntN(len(data)-intact.blocksEnd)
				}
				if seed&4 != 0 {
					clear(data[at:min(len(data), at+1+random.IntN(4096))])
				} else {
					data[at] ^= 1 << random.IntN(8)
				}
			})
			if err := readAll(t, s, []string{"get", "scan", "backward scan"}[seed%3]); err != nil {
				wantError(t, err, "000002.sst is damaged")
				wantError(t, s.Err(), "000002.sst is damaged")
			}
		})
	}
}

func TestAFlippedBitInAKeyIsMendedInPlace(t *testing.T) {
	t.Parallel()
	template := twoTables(t)
	for _, when := range []string{"get", "scan", "backward scan", "start"} {
		s := openCopy(t, template)
		if when == "start" {
			must(t, s.Close())
		}
		path := filepath.Join(s.dir, tableFiles.name(2))
		var intact []byte
		edit(t, path, func(data []byte) {
			intact = bytes.Clone(data)
			data[bytes.Index(data, []byte("rk01"))+2] ^= 4
		})
		if when == "start" {
			s = uncompacted(t, s.dir)
		}
		must(t, readAll(t, s, when))
		if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, intact) {
			t.Errorf("the file is not as it was after a %s: %v", when, err)
		}
	}
}

func TestACompactionKeepsATableThatItCouldNotRead(t *testing.T) {
	t.Parallel()
	dir := twoTables(t)
	// A store that has halted cannot wait for Badger, which may still be flushing its memtable.
	t.Cleanup(func() { eventually(t, "the directory is gone", func() bool { return os.RemoveAll(dir) == nil }) })
	s := uncompacted(t, dir)
	path := filepath.Join(s.dir, tableFiles.name(2))
	var intact []byte
	edit(t, path, func(data []byte) {
		intact = bytes.Clone(data)
		clear(data[8192:12288])
	})
	go func() { _ = s.exposeGarbage(true) }()
	eventually(t, "the compaction has ended", func() bool {
		_, err := os.Stat(path)
		return err != nil || s.Err() != nil
	})
	wantError(t, s.Err(), "000002.sst is damaged")
	if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now[12288:], intact[12288:]) {
		t.Fatalf("the rest of the table is gone: %v", err)
	}
}

func TestThePatrolFindsRotThatNobodyReads(t *testing.T) {
	t.Parallel()
	s := uncompacted(t, twoTables(t))
	edit(t, filepath.Join(s.dir, tableFiles.name(1)), func(data []byte) { clear(data[8192:12288]) })
	s.guard.patrol()
	wantError(t, s.Err(), "000001.sst is damaged")
}

func TestOneDamagedLargeValueTakesNoOtherWithIt(t *testing.T) {
	t.Parallel()
	for _, crashed := range []bool{false, true} {
		dir, value := t.TempDir(), noise(2*kv.LargeRecordBytes)
		s := stillBadger(t, dir)
		must(t, s.Write(rows("k", 3, value)))
		must(t, s.Close())
		path := onlyFile(t, dir, "*.vlog")
		edit(t, path, func(data []byte) { data[bytes.Index(data, value)]++ })
		if crashed {
			must(t, os.Truncate(path, 2*valueLogBytes))
		}
		s = stillBadger(t, dir)
		intact := 0
		for _, op := range rows("k", 3, value) {
			if got, err := s.Get(op.Key); bytes.Equal(got, value) {
				intact++
			} else if !errors.Is(err, kv.ErrCorrupt) {
				t.Errorf("crashed=%v: %s has %d bytes, %v", crashed, op.Key, len(got), err)
			}
		}
		if intact != 2 {
			t.Errorf("crashed=%v: %d values are left, want 2", crashed, intact)
		}
	}
}

func TestACompactionSharesOnlyACheckThatBeganAfterItsReading(t *testing.T) {
	t.Parallel()
	s := uncompacted(t, twoTables(t))
	g, checked := s.guard, 0
	g.tree.compactions.Lock()
	(*g.tree.inputs)[2] = struct{}{}
	g.tree.compactions.Unlock()
	rest, earlier := func(time.Duration) { checked++ }, g.inputChecks.Load()
	for range 5 {
		must(t, g.checkCompacting(earlier, rest))
	}
	if checked != 1 {
		t.Errorf("the input was checked %d times", checked)
	}
	edit(t, filepath.Join(s.dir, tableFiles.name(2)), func(data []byte) { clear(data[8192:12288]) })
	earlier = g.inputChecks.Load()
	for range 2 {
		wantError(t, g.checkCompacting(earlier, rest), "000002.sst is damaged")
	}
}
