package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/kvd/kvd/storage/badgerdb"
	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
	"github.com/kvd/kvd/storage/journal"
)

// markerFile says that a directory is ours, and carries its lock. It is empty.
const markerFile = "KVD"

// A dataDir is locked, and can be written to.
type dataDir struct {
	*disk.Dir
	lock *flock.Flock
	// used says that it may have held rows.
	used bool
}

// claimDir creates the directory if need be, and locks it.
//
// A new directory gets an empty progress file before any other. So the marker or a file
// of rows, when found without one, is from format 1 or is what is left of a node.
func claimDir(path string) (*dataDir, error) {
	if err := makeDir(path, disk.SyncDir); err != nil {
		return nil, fmt.Errorf("cannot create it: %w", err)
	}
	opened, err := disk.OpenDir(path)
	if err != nil {
		return nil, err
	}
	d := &dataDir{Dir: opened, lock: flock.New(filepath.Join(path, markerFile))}
	if err := d.claim(path); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *dataDir) claim(path string) error {
	names, err := d.Names()
	if err != nil {
		return err
	}
	holdsRows := func(name string) bool { return badgerdb.IsFile(name) || journal.IsFile(name) }
	ours := func(name string) bool { return name == markerFile || name == journal.ProgressFile || holdsRows(name) }
	if !slices.ContainsFunc(names, ours) {
		if err := d.begin(names); err != nil {
			return err
		}
		names = []string{journal.ProgressFile}
	} else if !slices.Contains(names, markerFile) && !slices.Contains(names, journal.ProgressFile) {
		return fmt.Errorf("it holds %s, but neither %s nor %s, so it is not kvd's or has lost files; %s",
			names[slices.IndexFunc(names, ours)], markerFile, journal.ProgressFile, kv.WayOut)
	}
	d.used = slices.ContainsFunc(names, holdsRows) || !slices.Contains(names, journal.ProgressFile)

	locked, err := d.lock.TryLock()
	if err != nil {
		return fmt.Errorf("it is not writable: %w; check its owner and permissions", err)
	}
	if !locked {
		return errors.New("it is in use by another kvd; stop that one or choose another directory")
	}
	if err := disk.CheckFree(path, 0); err != nil {
		return err
	}
	if err := disk.Probe(path, true); err != nil {
		return fmt.Errorf("%w; check its owner and permissions", err)
	}
	for _, name := range names {
		if probe, _ := filepath.Match(disk.ProbePattern, name); probe {
			err = errors.Join(err, d.Remove(name))
		}
	}
	return err
}

// begin takes a directory that holds none of kvd's files.
func (d *dataDir) begin(names []string) error {
	for _, name := range names {
		if name != "lost+found" && !strings.HasPrefix(name, ".") {
			return fmt.Errorf("it holds files that are not kvd's, such as %q; choose an empty directory", name)
		}
	}
	file, err := d.OpenFile(journal.ProgressFile, os.O_CREATE)
	if err != nil {
		return fmt.Errorf("%w; check its owner and permissions", err)
	}
	return errors.Join(file.Close(), d.Sync())
}

// Close unlocks the directory.
func (d *dataDir) Close() error { return errors.Join(d.lock.Unlock(), d.Dir.Close()) }

// makeDir creates a directory and those above it, and syncs the one that holds each.
// Without that, a power cut could take away a new node's whole directory.
func makeDir(path string, syncDir func(path string) error) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	parent := filepath.Dir(path)
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := makeDir(parent, syncDir); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	// One that existed may be just as new. Its parent may be closed to this user, though,
	// or on a file system that is read-only and takes no sync.
	if err := syncDir(parent); !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.EROFS) {
		return err
	}
	return nil
}
