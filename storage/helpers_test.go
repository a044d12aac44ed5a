package storage

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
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

func smallIn(dir string) BadgerConfig { return BadgerConfig{Dir: dir, Small: true} }

// stillJournal opens an engine that does nothing by the clock.
func stillJournal(t *testing.T, dir string) *journal {
	t.Helper()
	j, err := openJournal(smallIn(dir))
	must(t, err)
	t.Cleanup(func() { _ = j.Close() })
	return j
}

// direct is an engine whose writes go round the journal.
type direct struct{ *journal }

func (d direct) Write(ops []Op) error { return d.badgerEngine.Write(ops) }

func stillBadger(t *testing.T, dir string) direct {
	t.Helper()
	return direct{stillJournal(t, dir)}
}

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
