package backup

import (
	"bufio"
	"fmt"
	"io"
	"net/url"
	"os"
)

// A spool holds a listing on disk. Riak times a listing as a whole, so it must be read
// faster than its keys can be copied, and it may not fit in memory.
type spool struct {
	file  *os.File
	count int64
}

func spooled(list func(visit func(string) error) error, use func(*spool) error) error {
	return withScratchFile(func(file *os.File) error {
		s, out := &spool{file: file}, bufio.NewWriter(file)
		if err := list(func(name string) error {
			s.count++
			_, err := fmt.Fprintln(out, url.QueryEscape(name))
			return err
		}); err != nil {
			return err
		}
		if err := out.Flush(); err != nil {
			return err
		}
		return use(s)
	})
}

func (s *spool) each(visit func(string) error) error {
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	lines := bufio.NewScanner(s.file)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		name, err := url.QueryUnescape(lines.Text())
		if err != nil {
			return err
		}
		if err := visit(name); err != nil {
			return err
		}
	}
	return lines.Err()
}
