package disk

import (
	"fmt"

	"golang.org/x/sys/windows"
)

// Free returns the bytes of space left on the disk that holds dir.
func Free(dir string) (int64, error) {
	var free uint64
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	if err != nil {
		return 0, fmt.Errorf("cannot measure the free space in %q: %w", dir, err)
	}
	return int64(free), nil
}
