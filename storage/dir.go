package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
)

const (
	// markerFile says that a directory is ours, and carries its lock.
	markerFile   = "KVD"
	probePattern = ".probe-*"
)

// claimDir creates and locks a directory that Badger can open and write to.
func claimDir(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create it: %w", err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == markerFile }) {
		for _, e := range entries {
			if name := e.Name(); name != "lost+found" && !strings.HasPrefix(name, ".") {
				return nil, fmt.Errorf("it holds files that are not kvd's, such as %q; choose an empty directory", name)
			}
		}
	}
	lock := flock.New(filepath.Join(dir, markerFile))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("it is not writable: %w; check its owner and permissions", err)
	}
	if !locked {
		return nil, errors.New("it is in use by another kvd; stop that one or choose another directory")
	}
	if err := prepareDir(dir); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock, nil
}

func prepareDir(dir string) error {
	if err := checkFree(dir, 0); err != nil {
		return err
	}
	if err := probeDir(dir, true); err != nil {
		return fmt.Errorf("%w; check its owner and permissions", err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if isCrashDebris(e) {
			if err := os.Remove(filepath.Join(dir, e.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// isCrashDebris spots a probe, or a log that was half created or half deleted.
// Badger fails to open when it meets a log of no length.
func isCrashDebris(e os.DirEntry) bool {
	if ext := filepath.Ext(e.Name()); ext == ".mem" || ext == ".vlog" {
		info, err := e.Info()
		return err == nil && info.Size() == 0
	}
	probe, _ := filepath.Match(probePattern, e.Name())
	return probe
}

// probeDir creates a file, since those already open stay writable in a
// directory that is not.
func probeDir(dir string, sync bool) error {
	f, err := os.CreateTemp(dir, probePattern)
	if err == nil {
		if _, err = f.WriteString(markerFile); err == nil && sync {
			err = f.Sync()
		}
		err = errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	if err != nil {
		return notWritable(err)
	}
	return nil
}

func notWritable(err error) error { return fmt.Errorf("the directory is not writable: %w", err) }

// outOfDescriptors says nothing about the disk: a flood of connections can cause it.
func outOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// checkFree comes before every write. Badger's files are sparse and mapped, so
// it meets a full disk as a fatal signal rather than as an error.
func checkFree(dir string, bytes int64) error {
	free, err := freeBytes(dir)
	if err != nil {
		return err
	}
	return needSpace(free, bytes)
}
