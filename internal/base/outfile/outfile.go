// Package outfile writes a command's output to the path that its user named.
package outfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

// Write has write fill the file at path, following links.
//
// A regular file is replaced only once the new one is whole and on disk. It keeps its owner
// and permissions; a new file is its owner's alone. A pipe, a device, or an open descriptor
// such as /dev/stdout is written directly, so a shell's >> still appends.
func Write(path string, write func(io.Writer) error) error {
	target, err := Resolve(path)
	if err != nil {
		return cannotCreate(path, err)
	}
	if fd, ok := ownDescriptor(target); ok {
		file, err := duplicate(fd, path)
		if err != nil {
			return cannotCreate(path, err)
		}
		return cmp.Or(write(file), file.Close())
	}
	// Opening proves the right to write, which a rename would not ask for.
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return replace(target, nil, write)
	} else if err != nil {
		return cannotCreate(path, err)
	}
	old, err := file.Stat()
	if err == nil && (!old.Mode().IsRegular() || descriptor.MatchString(target)) {
		return cmp.Or(write(file), file.Close())
	}
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return replace(target, old, write)
}

// IsStdout reports whether path is a name for this process's standard output.
func IsStdout(path string) bool {
	target, _ := Resolve(path) // Write reports a bad path
	fd, ok := ownDescriptor(target)
	return ok && fd == 1
}

// descriptor matches a path that stands for an open file. It captures the process, if one is named, and the number.
var descriptor = regexp.MustCompile(`^(?:/dev|/proc/(\d+)(?:/task/\d+)?)/fd/(\d+)$`)

func ownDescriptor(path string) (fd int, ok bool) {
	m := descriptor.FindStringSubmatch(path)
	if m == nil || m[1] != "" && m[1] != strconv.Itoa(os.Getpid()) {
		return 0, false
	}
	fd, err := strconv.Atoi(m[2])
	return fd, err == nil
}

// maxLinks is how many links in a row Linux follows.
const maxLinks = 40

// Resolve follows links to a name that need not exist. Unlike filepath.EvalSymlinks it stops
// at a descriptor, whose link names the file but not the place and the mode in which it is open.
func Resolve(path string) (string, error) {
	for range maxLinks {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(cmp.Or(dir, "."))
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		next, notLink := os.Readlink(path)
		if notLink != nil || descriptor.MatchString(path) {
			return path, nil //nolint:nilerr // what is not a link is the end
		}
		path = next
		if !filepath.IsAbs(next) {
			path = dir + string(filepath.Separator) + next // Join would cancel ".." against a link
		}
	}
	return "", errors.New("its links go round in a circle")
}

// replace takes a nil old if there is no such file yet.
func replace(path string, old fs.FileInfo, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), fmt.Sprintf(".%.50s.*.partial", filepath.Base(path)))
	if err != nil {
		return cannotCreate(path, err)
	}
	err = write(file)
	if err == nil && old != nil {
		err = inheritAccess(file, old)
	}
	err = cmp.Or(err, file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return syncDir(filepath.Dir(path))
}

func cannotCreate(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot create %s: %w", path, err)
}
