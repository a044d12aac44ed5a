package disk

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Free space, from plenty to none. The amounts are absolute, because what a
// flush or a compaction needs does not grow with the disk.
const (
	// Below NearlyFullBytes, callers refuse new values.
	NearlyFullBytes = 112 << 20
	// Below ReserveBytes, only small batches are taken.
	ReserveBytes = 64 << 20
	// Below MinFreeBytes, the memtable might not flush: the disk has failed.
	MinFreeBytes = 24 << 20
)

// ProbePattern matches the files that a crash during Probe leaves behind.
const ProbePattern = ".probe-*"

// NeedSpace fails unless a write of some bytes would leave the minimum free.
func NeedSpace(free, bytes int64) error {
	if need := bytes + MinFreeBytes; free < need {
		return fmt.Errorf("no space left on the disk: %d MiB are free and %d MiB are needed", free>>20, need>>20)
	}
	return nil
}

// CheckFree comes before every write to Badger. Its files are sparse and mapped,
// so it meets a full disk as a fatal signal rather than as an error.
func CheckFree(dir string, bytes int64) error {
	free, err := Free(dir)
	if err != nil {
		return err
	}
	return NeedSpace(free, bytes)
}

// Probe creates a file, since those already open stay writable in a directory that is not.
func Probe(dir string, sync bool) error {
	f, err := os.CreateTemp(dir, ProbePattern)
	if err == nil {
		_, err = f.WriteString("kvd")
		if err == nil && sync {
			err = f.Sync()
		}
		err = errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	if err != nil {
		return NotWritable(err)
	}
	return nil
}

// NotWritable explains a failure to create or delete a file.
func NotWritable(err error) error { return fmt.Errorf("the directory is not writable: %w", err) }

// OutOfDescriptors reports whether an error says nothing about the disk, because
// the process or the machine can open no more files.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}
