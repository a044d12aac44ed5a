package formats

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// A crash leaves logs that are over a gigabyte long, and nearly all hole. So an
// entry lacks its file's trailing zeros, and has the true length as its comment.

func pack(t *testing.T, dir, path string) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Comment: strconv.Itoa(len(content))})
		must(t, err)
		_, err = w.Write(bytes.TrimRight(content, "\x00"))
		return err
	}))
	must(t, archive.Close())
	must(t, os.WriteFile(path, packed.Bytes(), 0o644))
}

// unpack returns a new directory.
func unpack(t *testing.T, path string) string {
	archive, err := zip.OpenReader(path)
	must(t, err)
	defer func() { must(t, archive.Close()) }()
	dir := t.TempDir()
	for _, entry := range archive.File {
		length, err := strconv.ParseInt(entry.Comment, 10, 64)
		must(t, err)
		r, err := entry.Open()
		must(t, err)
		content, err := io.ReadAll(r)
		must(t, err)
		file := filepath.Join(dir, entry.Name)
		must(t, os.MkdirAll(filepath.Dir(file), 0o700))
		must(t, os.WriteFile(file, content, 0o600))
		must(t, os.Truncate(file, length))
	}
	return dir
}
