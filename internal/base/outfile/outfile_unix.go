//go:build unix

package outfile

import (
	"cmp"
	"io/fs"
	"os"
	"syscall"
)

// duplicate shares the descriptor's offset and its append mode, which opening its path anew would not.
func duplicate(fd int, name string) (*os.File, error) {
	copied, err := syscall.Dup(fd)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(copied), name), nil
}

// inheritAccess gives file the old one's owner, group and permissions, as far as this user may.
// If the group cannot be kept, its rights do not pass to another.
func inheritAccess(file *os.File, old fs.FileInfo) error {
	mode, stat := old.Mode().Perm(), old.Sys().(*syscall.Stat_t)
	err := file.Chown(int(stat.Uid), int(stat.Gid))
	if err != nil {
		err = file.Chown(-1, int(stat.Gid))
	}
	if err != nil {
		mode &^= 0o070
	}
	if now, err := file.Stat(); err != nil || now.Mode().Perm() == mode { // some file systems have one mode, and refuse chmod
		return err
	}
	return file.Chmod(mode)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}
