package outfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func writeText(path, text string) error {
	return Write(path, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

func wantFile(t *testing.T, path, want string, mode fs.FileMode) {
	t.Helper()
	got, readErr := os.ReadFile(path)
	info, statErr := os.Lstat(path)
	must(t, readErr, statErr)
	if string(got) != want || info.Mode() != mode {
		t.Errorf("%s holds %q with mode %v, want %q with %v", path, got, info.Mode(), want, mode)
	}
}

func TestADescriptorIsWrittenWhereItStands(t *testing.T) {
	for _, flag := range []int{0, os.O_APPEND} {
		dir := t.TempDir()
		path, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
		must(t, err)
		_, err = file.WriteString("before ")
		name := fmt.Sprint("/dev/fd/", file.Fd())
		must(t, err, os.Symlink(name, link), writeText(name, "1"), writeText(link, "2"), writeText(fmt.Sprint("/proc/self/fd/", file.Fd()), "3"))
		_, err = file.WriteString(" after")
		must(t, err, file.Close())
		wantFile(t, path, "before 123 after", 0o600)
	}
	if !IsStdout("/dev/stdout") || IsStdout("/dev/stderr") || IsStdout("/dev/null") {
		t.Error("standard output is mistaken")
	}
}

func TestLinksAndPermissionsStay(t *testing.T) {
	dir := t.TempDir()
	name := strings.Repeat("n", 255)
	path, link, circle := filepath.Join(dir, name), filepath.Join(dir, "link"), filepath.Join(dir, "circle")
	must(t, os.Symlink(name, link), writeText(link, "through a link to nothing"))
	wantFile(t, path, "through a link to nothing", 0o600)
	must(t, os.Chmod(path, 0o640), writeText(link, "again"))
	wantFile(t, path, "again", 0o640)
	must(t, os.Symlink("circle", circle))
	if writeText(circle, "x") == nil || writeText(dir, "x") == nil {
		t.Error("a circle of links or a directory was written")
	}
}

func TestAFIFOIsWrittenDirectly(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	must(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err, writeText(path, "piped"))
	got, err := io.ReadAll(reader)
	must(t, err, reader.Close())
	if string(got) != "piped" {
		t.Errorf("read %q", got)
	}
}
