package backup

import (
	"cmp"
	"fmt"
	"io"
	"os"
)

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
	err = os.Remove(file.Name())
	if err != nil {
		defer func() { _ = os.Remove(file.Name()) }()
	}
	defer func() { _ = file.Close() }()
	return use(file)
}
