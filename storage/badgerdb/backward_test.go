package badgerdb

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/kvd/kvd/storage/internal/kv"
)

func TestABackwardScanShowsItsSnapshotWhileRowsMoveDown(t *testing.T) {
	t.Parallel()
	const keys = 300
	s, random := stillBadger(t, t.TempDir()), rand.New(rand.NewPCG(1, 2))
	anyKey := func() string { return fmt.Sprint(random.IntN(keys)) }
	written, held := map[string][]byte{}, map[kv.Snapshot]map[string][]byte{}
	for round := range 12 {
		var ops []kv.Op
		for range keys / 3 {
			op := kv.Op{Key: []byte(anyKey()), Delete: random.IntN(4) == 0}
			delete(written, string(op.Key))
			if !op.Delete {
				op.Value = fmt.Append(noise(random.IntN(kv.LargeRecordBytes*5/4)), round)
				written[string(op.Key)] = op.Value
			}
			ops = append(ops, op)
		}
		must(t, s.Write(ops))
		snapshot, err := s.Snapshot()
		must(t, err)
		defer snapshot.Release()
		held[snapshot] = maps.Clone(written)
		switch round % 4 {
		case 1, 2:
			must(t, s.flush())
		case 3:
			must(t, s.db.Flatten(1))
		}
		for snapshot, rows := range held {
			for _, r := range [][2]string{{"", "a"}, {anyKey(), anyKey()}, {anyKey(), anyKey()}, {"12", "129"}} {
				var got []string
				must(t, snapshot.ScanBack([]byte(r[0]), []byte(r[1]), func(key, value []byte) bool {
					got = append(got, string(key))
					return bytes.Equal(value, rows[string(key)])
				}))
				want := slices.DeleteFunc(slices.Sorted(maps.Keys(rows)), func(key string) bool { return key < r[0] || key >= r[1] })
				if slices.Reverse(want); !slices.Equal(got, want) {
					t.Fatalf("in round %d, the range %q has the right values for %q, want %q", round, r, got, want)
				}
			}
		}
	}
}

func TestABackwardScanChecksEachTableOfALevel(t *testing.T) {
	t.Parallel()
	const n = 3000
	s := stillBadger(t, t.TempDir())
	for some := range slices.Chunk(rows("k", n, noise(kv.LargeRecordBytes-100)), n/6) {
		must(t, s.Write(some))
		must(t, s.flush())
	}
	must(t, s.db.Flatten(1))
	tables := s.db.Tables() // by level, and then by ID
	last := tables[len(tables)-1].Level
	tables = slices.DeleteFunc(tables, func(info badger.TableInfo) bool { return info.Level != last })
	if len(tables) < 2 || last == 0 {
		t.Fatalf("level %d has %d tables", last, len(tables))
	}
	seen := 0
	inOrder := func(key, _ []byte) bool {
		if seen++; string(key) != fmt.Sprintf("k%05d", n-seen) {
			t.Fatalf("row %d is %s", seen, key)
		}
		return true
	}
	if must(t, scanBack(s, "k", "l", inOrder)); seen != n {
		t.Fatalf("it found %d of %d rows", seen, n)
	}

	lowest := tableFiles.name(slices.MinFunc(tables, func(a, b badger.TableInfo) int { return bytes.Compare(a.Left, b.Left) }).ID)
	edit(t, filepath.Join(s.dir, lowest), func(data []byte) { clear(data[8192:12288]) })
	seen = 0
	wantError(t, scanBack(s, "k", "l", inOrder), lowest+" is damaged")
}

func TestABackwardScanStopsAtItsBoundBesideDeletedRows(t *testing.T) {
	t.Parallel()
	s := stillBadger(t, t.TempDir())
	must(t, s.Write(append(rows("ka", 1000, nil), rows("kb", 2, []byte("v"))...)))
	txn := s.db.NewTransactionAt(s.Version(), false)
	defer txn.Discard()
	c := backCursor{store: s, txn: txn, from: rowKey([]byte("kb")), to: rowKey([]byte("kc")), prefix: rowKey([]byte("k"))}
	defer c.close()
	for _, want := range []string{"rkb00001", "rkb00000", ""} {
		if key, _, err := c.next(); string(key) != want || err != nil {
			t.Fatalf("got %q, %v; want %q", key, err, want)
		}
	}
	if !c.it.Valid() || string(c.it.Item().Key()) != "rka00999" {
		t.Error("the iterator went on past the first deleted row")
	}
}
