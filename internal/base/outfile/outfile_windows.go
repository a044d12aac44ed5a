package outfile

import (
	"errors"
	"io/fs"
	"os"
)

// No path on Windows names a descriptor.
func duplicate(int, string) (*os.File, error) { return nil, errors.ErrUnsupported }

// A new file takes its access from its directory.
func inheritAccess(*os.File, fs.FileInfo) error { return nil }

// Windows cannot sync a directory.
func syncDir(string) error { return nil }
