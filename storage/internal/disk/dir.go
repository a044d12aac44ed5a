// Package disk is what storage asks of the operating system: the files of one
// directory, their syncs, and the disk's space and health.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// A Dir is an open directory. Its methods that name a file do as their namesakes
// in package os. A power cut may undo any creation, renaming or removal since the
// last Sync, and any part of what was written to a file since that file's.
type Dir struct {
	path string
	// file stays open, so that a sync needs no new descriptor.
	file *os.File
}

// A File is open for writing.
type File interface {
	io.WriterAt
	io.Closer
	// Sync makes the file's content and length durable, but not its name.
	Sync() error
}

// OpenDir opens a directory that exists.
func OpenDir(path string) (*Dir, error) {
	file, err := os.Open(path)
	return &Dir{path, file}, err
}

// Names lists the directory, in order.
func (d *Dir) Names() ([]string, error) {
	entries, err := os.ReadDir(d.path)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// ReadFile returns a file's content.
func (d *Dir) ReadFile(name string) ([]byte, error) { return os.ReadFile(filepath.Join(d.path, name)) }

// OpenFile opens a file for writing, with any further flags of os.OpenFile.
func (d *Dir) OpenFile(name string, flags int) (File, error) {
	f, err := os.OpenFile(filepath.Join(d.path, name), os.O_WRONLY|flags, 0o600)
	if err != nil {
		return nil, NotWritable(err)
	}
	return dataFile{f}, nil
}

// Rename replaces the file named to, if there is one.
func (d *Dir) Rename(from, to string) error {
	return os.Rename(filepath.Join(d.path, from), filepath.Join(d.path, to))
}

// Remove deletes a file, if it exists.
func (d *Dir) Remove(name string) error {
	if err := os.Remove(filepath.Join(d.path, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return NotWritable(err)
	}
	return nil
}

// Sync makes the directory's names durable. Windows has no such call.
func (d *Dir) Sync() error {
	if runtime.GOOS == "windows" {
		return nil
	}
	return d.file.Sync()
}

// Close releases the directory.
func (d *Dir) Close() error { return d.file.Close() }

type dataFile struct{ *os.File }

func (f dataFile) Sync() error { return syncData(f.File) }

// SyncDir makes the names in a directory durable.
func SyncDir(path string) error {
	d, err := OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
