package damage

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	from  = flag.Uint64("from", 1, "the first `seed`")
	seeds = flag.Uint64("seeds", 1, "how many seeds to run")
)

const (
	pageBytes = 4096
	// Beyond usedBytes, a file of these tests is only a hole.
	usedBytes = 4 << 20
)

// A file is its content without the zeros at its end, which may be a gigabyte, and its length.
type file struct {
	data   string
	length int64
}

type directory map[string]file

func read(t *testing.T, dir string) directory {
	entries, err := os.ReadDir(dir)
	must(t, err)
	d := directory{}
	for _, entry := range entries {
		f, err := os.Open(filepath.Join(dir, entry.Name()))
		must(t, err)
		data, err := io.ReadAll(io.LimitReader(f, usedBytes))
		must(t, err)
		info, err := f.Stat()
		must(t, err)
		must(t, f.Close())
		d[entry.Name()] = file{string(bytes.TrimRight(data, "\x00")), info.Size()}
	}
	return d
}

func (d directory) write(t *testing.T) string {
	dir := t.TempDir()
	for name, f := range d {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(f.data), 0o600))
		must(t, os.Truncate(filepath.Join(dir, name), f.length))
	}
	return dir
}

func (f file) zero(from, to int) file {
	data := []byte(f.data)
	clear(data[from:min(to, len(data))])
	return file{string(bytes.TrimRight(data, "\x00")), f.length}
}

func (f file) flip(at, bit int) file {
	data := []byte(f.data)
	data[at] ^= 1 << bit
	return file{string(bytes.TrimRight(data, "\x00")), f.length}
}

func (f file) cut(at int) file { return file{strings.TrimRight(f.data[:at], "\x00"), int64(at)} }

// harms returns what may become of a file that is not empty.
func harms(f file, random *rand.Rand) map[string]file {
	n := len(f.data)
	page := random.IntN(n) / pageBytes * pageBytes
	return map[string]file{
		"flipped":            f.flip(random.IntN(n), random.IntN(8)),
		"flipped at its end": f.flip(n-1-random.IntN(min(n, 12)), random.IntN(8)),
		"cut":                f.cut(random.IntN(n)),
		"emptied":            f.cut(0),
		"a page zeroed":      f.zero(page, page+pageBytes),
		"half zeroed":        f.zero(n/2, n),
	}
}

// try starts a node on the directory, and returns why it refused, or else how many keys it cannot tell.
func try(t *testing.T, d directory) (unknown int, refusal error) {
	dir := d.write(t)
	n, refusal := start(t.Context(), dir)
	if refusal == nil {
		defer func() { must(t, n.Close()) }()
		return check(t, n), nil
	}
	if !strings.Contains(refusal.Error(), "--replace") && !strings.Contains(refusal.Error(), "start again") {
		t.Errorf("the refusal shows no way out: %v", refusal)
	}
	after := read(t, dir)
	for name, f := range d {
		if after[name] != f {
			t.Errorf("the refusal has changed %s: %v", name, refusal)
		}
	}
	return 0, refusal
}

func afterEachStop(t *testing.T, test func(t *testing.T, intact directory)) {
	for name, crash := range map[string]bool{"stopped": false, "crashed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, read(t, fill(t, crash)))
		})
	}
}

func TestHarmToAFileIsRefusedOrGivesNoWrongAnswer(t *testing.T) {
	afterEachStop(t, func(t *testing.T, intact directory) {
		kinds := []string{"KVD", "PROGRESS", "MANIFEST", "KEYREGISTRY", "DISCARD", ".sst", ".vlog"}
		if strings.HasSuffix(t.Name(), "crashed") {
			kinds = append(kinds, ".mem", ".journal2")
		}
		names := slices.Sorted(maps.Keys(intact))
		for _, kind := range kinds {
			if !slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, kind) }) {
				t.Fatalf("there is no %s to harm among %q", kind, names)
			}
		}
		for i, name := range names {
			run := func(harm string, change func(directory)) {
				t.Run(name+" "+harm, func(t *testing.T) {
					d := maps.Clone(intact)
					change(d)
					unknown, refusal := try(t, d)
					// Of a log that is gone, nothing is left to say what its number was.
					named := name
					if _, there := d[name]; !there && filepath.Ext(name) == ".mem" {
						named = ".mem"
					}
					if refusal != nil && !strings.Contains(refusal.Error(), named) {
						t.Errorf("the refusal does not name the file: %v", refusal)
					}
					if unknown > 0 && filepath.Ext(name) != ".vlog" {
						t.Errorf("%d keys are unknown, though no value was harmed", unknown)
					}
					t.Logf("%d keys unknown, refusal: %v", unknown, refusal)
				})
			}
			run("deleted", func(d directory) { delete(d, name) })
			for seed := *from; seed < *from+*seeds && intact[name].data != ""; seed++ {
				for harm, harmed := range harms(intact[name], rand.New(rand.NewPCG(seed, uint64(i)))) {
					run(fmt.Sprint(harm, " ", seed), func(d directory) { d[name] = harmed })
				}
			}
			if name == "DISCARD" || name == "KVD" {
				run("overwritten", func(d directory) { d[name] = file{"a few stray bytes", max(intact[name].length, 17)} })
			}
		}
	})
}

func TestWhatIsLeftOfANodeNeverBecomesANewOne(t *testing.T) {
	afterEachStop(t, func(t *testing.T, intact directory) {
		for name, f := range intact {
			for _, d := range []directory{{name: f}, {name: f, "KVD": {}}} {
				if _, refusal := try(t, d); refusal == nil {
					t.Errorf("a node started on %q", slices.Sorted(maps.Keys(d)))
				}
			}
		}
	})
}

func TestFilesThatAreNotKvdsAreLeftAlone(t *testing.T) {
	afterEachStop(t, func(t *testing.T, d directory) {
		foreign := directory{"empty.mem": {}, "empty.vlog": {}}
		for _, name := range []string{"notes.vlog", "2024.vlog", "x.mem", "7.sst", "-1.sst", "my.journal", "my.journal2", "README", "000001.sst.bak"} {
			foreign[name] = file{"not kvd's", 9}
		}
		maps.Copy(d, foreign)
		dir := d.write(t)
		n, err := start(t.Context(), dir)
		must(t, err)
		if unknown := check(t, n); unknown > 0 {
			t.Errorf("%d keys are unknown", unknown)
		}
		must(t, n.Close())
		after := read(t, dir)
		for name, want := range foreign {
			if got, there := after[name]; !there || got != want {
				t.Errorf("%s is now %+v, there: %v", name, got, there)
			}
		}
	})
}
