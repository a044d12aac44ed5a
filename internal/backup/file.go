package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// WriteFile has write fill a file that takes the place of path only once it is
// whole and on disk. A pipe or a device is written directly.
func WriteFile(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return cmp.Or(write(file), file.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.partial")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot create %s: %w", path, pathErr.Err)
	} else if err != nil {
		return err
	}
	if err = cmp.Or(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" { // which cannot
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}

// Rereadable calls use with all of r in a form that can be read twice: as it
// is if it is a whole file, and otherwise copied to a temporary one.
func Rereadable(r io.Reader, use func(io.ReadSeeker) error) error {
	if file, ok := r.(*os.File); ok {
		info, statErr := file.Stat()
		if at, err := file.Seek(0, io.SeekCurrent); cmp.Or(statErr, err) == nil && info.Mode().IsRegular() && at == 0 {
			return use(file)
		}
	}
	return withScratchFile(func(file *os.File) error {
		if _, err := io.Copy(file, r); err != nil {
			return err
		}
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		return use(file)
	})
}

func withScratchFile(use func(*os.File) error) error {
	file, err := os.CreateTemp("", "kvd-*")
	if err != nil {
		return fmt.Errorf("cannot make a temporary file: %w", err)
	}
	// Where an open file can be removed, not even a kill leaves the data behind.
	if os.Remove(file.Name()) != nil {
		defer func() { _ = os.Remove(file.Name()) }()
	}
	defer func() { _ = file.Close() }()
	return use(file)
}
