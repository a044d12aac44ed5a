package journal

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kvd/kvd/storage/badgerdb"
	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v, want an error with %q", err, phrase)
	}
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

// rows returns ops that set n keys with the prefix or, given no value, delete them.
func rows(prefix string, n int, value []byte) []kv.Op {
	ops := make([]kv.Op, n)
	for i := range ops {
		ops[i] = kv.Op{Key: fmt.Appendf(nil, "%s%05d", prefix, i), Value: value, Delete: value == nil}
	}
	return ops
}

func count(t *testing.T, e *Journal) (n int) {
	t.Helper()
	must(t, e.Scan(nil, nil, func(_, _ []byte) bool { n++; return true }))
	return n
}
func onlyFile(t *testing.T, dir, pattern string) string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(names) != 1 {
		t.Fatalf("want one %s, have %q, %v", pattern, names, err)
	}
	return names[0]
}

func openDir(t *testing.T, path string) Dir {
	t.Helper()
	dir, err := disk.OpenDir(path)
	must(t, err)
	t.Cleanup(func() { must(t, dir.Close()) })
	return dir
}

// stillJournal opens a journal on Badger that does nothing by the clock.
func stillJournal(t *testing.T, path string) *Journal {
	t.Helper()
	r, err := Inspect(openDir(t, path))
	must(t, err)
	version, _ := r.Version()
	base, err := badgerdb.Open(badgerdb.Config{Dir: path, Log: slog.New(slog.DiscardHandler), Small: true}, badgerdb.Expected{Version: version})
	must(t, err)
	must(t, r.Replay(base))
	j, err := r.startStill(base)
	must(t, err)
	t.Cleanup(func() { _ = j.Close() })
	return j
}
