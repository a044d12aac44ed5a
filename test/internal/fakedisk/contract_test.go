package fakedisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
)

// onBoth holds the fake to the same test as Badger. Each call of open starts a DB on the same disk.
func onBoth(t *testing.T, test func(t *testing.T, open func() *storage.DB)) {
	t.Run("badger", func(t *testing.T) {
		dir := t.TempDir()
		test(t, func() *storage.DB {
			engine, err := storage.OpenBadger(storage.BadgerConfig{Dir: dir, Small: true})
			must(t, err)
			return openOn(t, engine)
		})
	})
	t.Run("fake", func(t *testing.T) {
		disk := fakedisk.New()
		test(t, func() *storage.DB { return openOn(t, disk.Open()) })
	})
	t.Run("fake with a journal", func(t *testing.T) {
		disk := fakedisk.New()
		disk.UseJournal(rand.NewPCG(1, 2), nil)
		test(t, func() *storage.DB { return openOn(t, disk.Open()) })
	})
}

func scan(t *testing.T, db *storage.DB, prefix, from string) (rows []string) {
	t.Helper()
	must(t, db.Scan([]byte(prefix), []byte(from), func(r storage.Row) bool {
		rows = append(rows, string(r.Key)+"="+string(r.Value))
		return true
	}))
	return rows
}

func TestRandomBatchesAndRestartsAgreeWithAMap(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *storage.DB) {
		random, model, db := rand.New(rand.NewPCG(1, 2)), map[string]string{}, open()
		word := func(least int) (w string) {
			for range least + random.IntN(3) {
				w += []string{"a", "b", "!badger!", "\xff"}[random.IntN(4)]
			}
			return w
		}
		for step := range 150 {
			var b storage.Batch
			for range random.IntN(6) {
				if key := word(1); random.IntN(3) == 0 {
					b.Delete([]byte(key))
					delete(model, key)
				} else {
					// The sizes straddle the one from which Badger keeps a value apart from its key.
					model[key] = strings.Repeat(string(rune('a'+step%26)), []int{0, 1, 2043, 2044, 5000}[random.IntN(5)])
					b.Set([]byte(key), []byte(model[key]))
				}
			}
			must(t, db.Write(t.Context(), &b))
			if step%50 == 25 {
				must(t, db.Close())
				db = open()
			}

			key, prefix, from := word(1), word(0), word(0)
			got, err := db.Get([]byte(key))
			if want, exists := model[key]; string(got) != want || errors.Is(err, storage.ErrNotFound) == exists {
				t.Fatalf("step %d: Get(%q) = %.9q, %v; want %.9q, exists: %v", step, key, got, err, want, exists)
			}
			var want []string
			for _, key := range slices.Sorted(maps.Keys(model)) {
				if strings.HasPrefix(key, prefix) && key >= from {
					want = append(want, key+"="+model[key])
				}
			}
			if got := scan(t, db, prefix, from); !slices.Equal(got, want) {
				t.Fatalf("step %d: Scan(%q, %q) = %.20q, want %.20q", step, prefix, from, got, want)
			}
			for _, to := range []string{word(0), word(0), "\xff\xff\xff\xff"} {
				var got, want []string
				for _, key := range slices.Backward(slices.Sorted(maps.Keys(model))) {
					if from <= key && key < to {
						want = append(want, key+"="+model[key])
					}
				}
				most := 1 + random.IntN(2*len(want)+1)
				must(t, db.ScanBack([]byte(from), []byte(to), func(r storage.Row) bool {
					got = append(got, string(r.Key)+"="+string(r.Value))
					return len(got) < most
				}))
				if want = want[:min(most, len(want))]; !slices.Equal(got, want) {
					t.Fatalf("step %d: ScanBack(%q, %q) = %.20q, want %.20q", step, from, to, got, want)
				}
			}
		}
	})
}

func TestAScanSeesASnapshotAndStopsWhenTold(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *storage.DB) {
		db, large := open(), strings.Repeat("x", 4000)
		must(t, db.Write(t.Context(), setting("a", "1", "c", large, "d", "1")))
		var seen []string
		must(t, db.Scan(nil, nil, func(r storage.Row) bool {
			b := setting("b", "2")
			b.Delete([]byte("c"))
			must(t, db.Write(t.Context(), b))
			seen = append(seen, string(r.Key)+"="+string(r.Value))
			return len(seen) < 2
		}))
		if !slices.Equal(seen, []string{"a=1", "c=" + large}) {
			t.Fatalf("saw %.9q", seen)
		}
	})
}

func TestReadersNeverSeeHalfABatch(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *storage.DB) {
		db := open()
		must(t, db.Write(t.Context(), setting("a", "", "b", "")))
		var writers sync.WaitGroup
		defer writers.Wait()
		for w := range 4 {
			writers.Go(func() {
				for i := range 20 {
					if value := fmt.Sprint(w, i); db.Write(t.Context(), setting("a", value, "b", value)) != nil {
						t.Error("a write failed")
					}
				}
			})
		}
		for range 2000 {
			if rows := scan(t, db, "", ""); rows[0][1:] != rows[1][1:] {
				t.Fatalf("saw %q", rows)
			}
		}
	})
}

func TestTheLargestBatchesFitAndLargerOnesHarmNothing(t *testing.T) {
	shapes := map[string]struct {
		fits int
		add  func(b *storage.Batch, key []byte)
	}{
		"rows":         {25_000, func(b *storage.Batch, key []byte) { b.Set(key, make([]byte, 63)) }},
		"deletes":      {12_500, func(b *storage.Batch, key []byte) { b.Delete(key) }},
		"small values": {1182, func(b *storage.Batch, key []byte) { b.Set(key, make([]byte, 2043)) }},
		"long keys":    {38, func(b *storage.Batch, key []byte) { b.Set(append(key, make([]byte, 63_995)...), make([]byte, 2044)) }},
	}
	onBoth(t, func(t *testing.T, open func() *storage.DB) {
		db := open()
		for name, shape := range shapes {
			var b storage.Batch
			for i := range shape.fits {
				shape.add(&b, fmt.Appendf(nil, "%05d", i))
			}
			if err := db.Write(t.Context(), &b); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			shape.add(&b, []byte("extra"))
			if err := db.Write(t.Context(), &b); !errors.Is(err, storage.ErrTooLarge) {
				t.Fatalf("%s, and one more: %v", name, err)
			}
		}
		value := bytes.Repeat([]byte("x"), 17<<20)
		must(t, db.Write(t.Context(), setting("huge", string(value))))
		if got, err := db.Get([]byte("huge")); !bytes.Equal(got, value) {
			t.Fatalf("a value larger than a memtable reads as %d bytes, %v", len(got), err)
		}
	})
}

func TestBadKeysAreRefusedWithTheirWholeBatch(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *storage.DB) {
		db := open()
		for _, key := range []string{"", "\x00format", strings.Repeat("k", 64_001)} {
			if db.Write(t.Context(), setting("good", "v", key, "v")) == nil {
				t.Errorf("the key %.9q was taken", key)
			}
		}
		if rows := scan(t, db, "", ""); rows != nil {
			t.Errorf("found %.9q", rows)
		}
	})
}

func TestCloseFinishesWhatWasSubmittedAndRefusesRacingCalls(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *storage.DB) {
		db := open()
		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() {
				var err error
				for err == nil {
					err = db.Scan(nil, nil, func(storage.Row) bool { return true })
				}
				if !errors.Is(err, storage.ErrClosed) {
					t.Errorf("a scan that raced Close got %v", err)
				}
			})
		}
		for i := range 100 {
			submit(t, db, setting(fmt.Sprint(i), "v"))
		}
		must(t, db.Close())
		readers.Wait()
		if _, err := db.Submit(setting("late", "v")); !errors.Is(err, storage.ErrClosed) {
			t.Errorf("a late batch got %v", err)
		}
		if n := len(scan(t, open(), "", "")); n != 100 {
			t.Errorf("%d of 100 rows are there", n)
		}
	})
}
