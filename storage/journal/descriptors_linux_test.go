package journal

import (
	"syscall"
	"testing"
)

// The limit is the whole process's, so this test is not parallel.
func TestWritesAndCheckpointsGoOnWhenDescriptorsRunOut(t *testing.T) {
	j := stillJournal(t, t.TempDir())
	must(t, j.Write(rows("before", 1, []byte("v"))))
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	j.rotate()
	err := j.Write(rows("during", 1, []byte("v")))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, err)
	must(t, j.Write(rows("after", 1, []byte("v"))))
	if n := count(t, j); n != 3 {
		t.Fatalf("%d of 3 rows are there", n)
	}
}
