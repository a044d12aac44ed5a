package journal

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kvd/kvd/storage/internal/kv"
)

// crash closes the engine and leaves its journal files as they are.
func crash(t *testing.T, j *Journal) {
	t.Helper()
	j.base.Fail(errors.New("crashed"))
	must(t, j.Close())
}

func contents(t *testing.T, e *Journal, prefix, from string, most int) (found []string) {
	t.Helper()
	must(t, e.Scan([]byte(prefix), []byte(from), func(key, value []byte) bool {
		found = append(found, string(key)+"="+string(value))
		return len(found) < most
	}))
	return found
}

func TestWritesCheckpointsAndCrashesAgreeWithAMap(t *testing.T) {
	t.Parallel()
	dir, random, model := t.TempDir(), rand.New(rand.NewPCG(3, 4)), map[string]string{}
	j := stillJournal(t, dir)
	word := func(least int) (w string) {
		for range least + random.IntN(3) {
			w += []string{"a", "b", "\x00", "longer than a head"}[random.IntN(4)]
		}
		return w
	}
	for step := range 1500 {
		var ops []kv.Op
		for range 1 + random.IntN(4) {
			key := word(1)
			if random.IntN(3) == 0 {
				delete(model, key)
				ops = append(ops, kv.Op{Key: []byte(key), Delete: true})
				continue
			}
			_, exists := model[key]
			model[key] = strings.Repeat(fmt.Sprint(step), random.IntN(3))
			if random.IntN(100) == 0 {
				model[key] += strings.Repeat("x", 4*directOpBytes)
			}
			ops = append(ops, kv.Op{Key: []byte(key), Value: []byte(model[key]), New: !exists && random.IntN(4) > 0})
		}
		must(t, j.Write(ops))
		if random.IntN(15) == 0 {
			j.rotate()
		}
		if step%150 == 149 {
			crash(t, j)
			j = stillJournal(t, dir)
		}

		key, prefix, from, most := word(1), word(0), word(0), 1+random.IntN(40)
		got, err := j.Get([]byte(key))
		if want, exists := model[key]; string(got) != want || errors.Is(err, kv.ErrNotFound) == exists {
			t.Fatalf("step %d: Get(%q) = %.9q, %v; want %.9q, exists: %v", step, key, got, err, want, exists)
		}
		var want []string
		for _, key := range slices.Sorted(maps.Keys(model)) {
			if strings.HasPrefix(key, prefix) && key >= from && len(want) < most {
				want = append(want, key+"="+model[key])
			}
		}
		if got := contents(t, j, prefix, from, most); !slices.Equal(got, want) {
			t.Fatalf("step %d: Scan(%q, %q) = %.40q, want %.40q", step, prefix, from, got, want)
		}
	}
}

func TestReadersSeeWholeWritesAndNeverGoBackWhileCheckpointsRun(t *testing.T) {
	t.Parallel()
	j := stillJournal(t, t.TempDir())
	// The middle row ends a checkpoint's transaction, so Badger gets the others apart.
	write := func(n int) {
		value := fmt.Appendf(nil, "%04d", n)
		must(t, j.Write(append(rows("m", 600, noise(2000)), kv.Op{Key: []byte("a"), Value: value}, kv.Op{Key: []byte("z"), Value: value})))
	}
	write(0)
	done := make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		for last := []byte{}; !kv.IsClosed(done); {
			a, _ := j.Get([]byte("a"))
			z, _ := j.Get([]byte("z"))
			all := contents(t, j, "", "", 1000)
			first, final := all[0][2:], all[len(all)-1][2:]
			if !slices.IsSorted([]string{string(last), string(a), string(z), first}) || first != final {
				t.Errorf("after %s, gets saw %s and %s, and a scan %s and %s", last, a, z, first, final)
				return
			}
			last = []byte(final)
		}
	})
	for n := range 30 {
		write(n + 1)
		j.rotate()
	}
	close(done)
	reader.Wait()
}

func TestACrashInACheckpointLosesAndRevivesNothing(t *testing.T) {
	dir := t.TempDir()
	j := stillJournal(t, dir)
	must(t, j.Write(rows("k", 3, []byte("old"))))
	first := onlyFile(t, dir, "*"+fileExt)
	saved, err := os.ReadFile(first)
	must(t, err)
	j.drain()
	must(t, j.Write(append(rows("k", 2, []byte("new")), rows("k", 1, nil)...)))
	crash(t, j)
	must(t, os.WriteFile(first, saved, 0o600)) // as if its deletion had not come

	got := contents(t, stillJournal(t, dir), "", "", 9)
	if want := []string{"k00001=new", "k00002=old"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestARowThatIsNewAndSoonDeletedNeverReachesTheBase(t *testing.T) {
	j := stillJournal(t, t.TempDir())
	added := rows("k", 4, []byte("v"))
	for i := range added {
		added[i].New = true
	}
	must(t, j.Write(added[:2]))
	count(t, j) // so that some have been put in order
	must(t, j.Write(append(added[2:], rows("k", 4, nil)...)))
	before, held := j.base.Version(), j.overlayBytes()
	if j.drain(); held != 0 || j.base.Version() != before || count(t, j) != 0 {
		t.Fatalf("the overlay held %d bytes, the base took %d writes, and %d rows are left", held, j.base.Version()-before, count(t, j))
	}
}

func TestRowsThatComeAndGoDoNotPileUpInAnOverlay(t *testing.T) {
	o := newOverlay(0)
	for _, row := range rows("k", 1000, []byte("v")) {
		row.New = true
		o.apply([]kv.Op{row, {Key: row.Key, Delete: true}})
	}
	if len(o.entries)+len(o.changed) > 2 {
		t.Fatalf("it holds %d entries, and %d changes", len(o.entries), len(o.changed))
	}
}

func TestAFullJournalIsCheckpointedAndACloseLeavesNone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := stillJournal(t, dir)
	for i := range 3 * overlayBytes >> 20 {
		must(t, j.Write(rows(fmt.Sprint(i, "-"), 1024, noise(1024))))
		if held := j.overlayBytes(); held > 2*overlayBytes+(3<<20) {
			t.Fatalf("%d bytes are held in memory", held)
		}
	}
	must(t, j.Close())
	if left, _ := filepath.Glob(filepath.Join(dir, "*"+fileExt)); left != nil {
		t.Errorf("%q are left", left)
	}
	if n := count(t, stillJournal(t, dir)); n != 3*overlayBytes>>10 {
		t.Errorf("%d rows are left", n)
	}
}

const testSalt = 77

// journalOf returns a file of the writes, and where each one's entry starts.
func journalOf(writes ...[]kv.Op) (data []byte, starts []int) {
	data = fileHeader(testSalt)
	for _, ops := range writes {
		starts = append(starts, len(data))
		data = appendEntry(data, testSalt+uint64(len(data)), ops)
	}
	return data, starts
}

func TestATornLastEntryIsDroppedWhole(t *testing.T) {
	data, starts := journalOf(rows("a", 2, []byte("v")), append(rows("b", 2, []byte("v")), rows("c", 1, nil)...))
	for cut := starts[1] + 1; cut < len(data); cut++ {
		noEnd, noStart := slices.Clone(data), slices.Clone(data)
		clear(noEnd[cut:])
		clear(noStart[starts[1]:max(cut, starts[1]+saltBytes)])
		for _, torn := range [][]byte{data[:cut], noEnd, noStart} {
			if ops, err := parseFile(torn, 0, true); err != nil || len(ops) != 2 {
				t.Fatalf("%x: %d ops, %v", torn, len(ops), err)
			}
		}
	}
}

func TestRotAnywhereBeforeTheLastEntryIsNotTakenForTheEnd(t *testing.T) {
	data, starts := journalOf(rows("a", 2, []byte("v")), rows("b", 1, nil), rows("c", 1, []byte("v")))
	for at := range data {
		flipped, zeroed := slices.Clone(data), slices.Clone(data)
		flipped[at] ^= 0x10
		if _, err := parseFile(flipped, 0, at < starts[2]); err == nil {
			t.Errorf("a flip in byte %d gives %v", at, err)
		}
		clear(zeroed[min(at, starts[1]):starts[2]])
		if _, err := parseFile(zeroed, 0, true); err == nil {
			t.Errorf("zeros from byte %d give %v", at, err)
		}
	}
}

func TestADamagedJournalIsRefusedAndKept(t *testing.T) {
	dir := t.TempDir()
	j := stillJournal(t, dir)
	for _, value := range []string{"first", "second"} {
		must(t, j.Write(rows("k", 1, []byte(value))))
	}
	crash(t, j)
	name := onlyFile(t, dir, "*"+fileExt)
	data, err := os.ReadFile(name)
	must(t, err)
	must(t, os.WriteFile(name, bytes.Replace(data, []byte("first"), []byte("f1rst"), 1), 0o600))
	for range 2 {
		_, err = Inspect(openDir(t, dir))
		wantError(t, err, "replace this node")
	}
}

func FuzzJournalOps(f *testing.F) {
	data, starts := journalOf(append(rows("a", 2, []byte("v")), rows("b", 1, nil)...))
	f.Add(data)
	f.Add(data[starts[0]+leadBytes : len(data)-kv.ChecksumBytes])
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = parseFile(data, 0, true)
		ops, err := parseOps(nil, data)
		if err != nil {
			return
		}
		data, _ = journalOf(ops)
		again, err := parseFile(data, 0, false)
		if err != nil || !slices.EqualFunc(ops, again, func(a, b kv.Op) bool {
			return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && a.Delete == b.Delete
		}) {
			t.Fatalf("%v came back as %v, %v", ops, again, err)
		}
	})
}
