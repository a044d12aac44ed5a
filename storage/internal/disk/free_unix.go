//go:build unix

package disk

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Free returns the bytes of space left on the disk that holds dir.
func Free(dir string) (int64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	for err == unix.EINTR {
		err = unix.Statfs(dir, &fs)
	}
	if err != nil {
		return 0, fmt.Errorf("cannot measure the free space in %q: %w", dir, err)
	}
	return product(fs.Bavail, fs.Bsize), nil
}

// product hides that the types of these fields differ between systems.
func product[A, B int32 | uint32 | int64 | uint64](a A, b B) int64 {
	return int64(a) * int64(b)
}
