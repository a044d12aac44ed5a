//go:build unix

package connlimit

import (
	"errors"
	"math"
	"os"
	"syscall"
)

// descriptorLimit asks each time, since an operator can change the limit of a running process.
func descriptorLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

func openDescriptors() (int, error) {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return 0, err
	}
	names, err := dir.Readdirnames(0)
	return len(names), errors.Join(err, dir.Close())
}
