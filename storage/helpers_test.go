package storage

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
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

func smallIn(dir string) BadgerConfig { return BadgerConfig{Dir: dir, Small: true} }

func openOn(t *testing.T, e Engine) *DB {
	t.Helper()
	db, err := Open(Config{Engine: e})
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func setting(key string, value []byte) *Batch {
	var b Batch
	b.Set([]byte(key), value)
	return &b
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

// rows returns ops that set n keys with the prefix or, given no value, delete them.
func rows(prefix string, n int, value []byte) []Op {
	ops := make([]Op, n)
	for i := range ops {
		ops[i] = Op{Key: fmt.Appendf(nil, "%s%05d", prefix, i), Value: value, Delete: value == nil}
	}
	return ops
}

func count(t *testing.T, e Engine, prefix string) (n int) {
	t.Helper()
	must(t, e.Scan([]byte(prefix), nil, func(_, _ []byte) bool { n++; return true }))
	return n
}

func engineIn(t *testing.T, dir string) Engine {
	t.Helper()
	e, err := OpenBadger(smallIn(dir))
	must(t, err)
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func onlyFile(t *testing.T, dir, pattern string) string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(names) != 1 {
		t.Fatalf("want one %s, have %q, %v", pattern, names, err)
	}
	return names[0]
}
