package badgerdb

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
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

func onlyFile(t *testing.T, dir, pattern string) string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(names) != 1 {
		t.Fatalf("want one %s, have %q, %v", pattern, names, err)
	}
	return names[0]
}

func smallIn(dir string) Config {
	return Config{Dir: dir, Log: slog.New(slog.DiscardHandler), Small: true}
}

// stillBadger opens a store that does nothing by the clock.
func stillBadger(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(smallIn(dir), Expected{})
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func scan(s *Store, prefix string, visit kv.Visitor) error {
	snapshot, err := s.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Release()
	return snapshot.Scan([]byte(prefix), []byte(prefix), visit)
}

func scanBack(s *Store, from, to string, visit kv.Visitor) error {
	snapshot, err := s.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Release()
	return snapshot.ScanBack([]byte(from), []byte(to), visit)
}

func count(t *testing.T, s *Store, prefix string) (n int) {
	t.Helper()
	must(t, scan(s, prefix, func(_, _ []byte) bool { n++; return true }))
	return n
}
