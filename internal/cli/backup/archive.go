package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"golang.org/x/text/transform"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/httpapi/strict"
)

// A backup is JSON Lines: a header, the settings, each bucket followed by its
// keys, and a trailer with the checksum of every byte before it. A reader first undoes
// what shells, Git and editors do to text: another encoding, CRLF, and blank lines.
const (
	formatName    = "kvd backup"
	formatVersion = 1
	headerOpening = `{"format":"` + formatName + `",`
)

type header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Began   time.Time `json:"began"`
}

// An item is a line between header and trailer. It has one of its three parts.
type item struct {
	Settings *scope `json:"settings,omitempty"`
	Bucket   *scope `json:"bucket,omitempty"`
	Record
}

type scope struct {
	Type  api.Bytes    `json:"type,omitempty"`
	Name  api.Bytes    `json:"name,omitempty"`
	Props client.Props `json:"props,omitempty"`
}

func scopeOf(b client.Bucket, props client.Props) *scope {
	return &scope{Type: api.Bytes(b.Type), Name: api.Bytes(b.Name), Props: props}
}

func (s *scope) bucket() client.Bucket {
	return client.Bucket{Type: string(s.Type), Name: string(s.Name)}
}

const trailerOpening = `{"end":`

func trailer(keys int64, sum hash.Hash) []byte {
	return fmt.Appendf(nil, trailerOpening+`{"keys":%d,"sha256":"%x"}}`+"\n", keys, sum.Sum(nil))
}

// An archiveWriter makes a backup. Until finish has succeeded, no reader accepts it.
type archiveWriter struct {
	out  *bufio.Writer
	sum  hash.Hash
	keys int64
}

func newArchiveWriter(w io.Writer) (*archiveWriter, error) {
	a := &archiveWriter{out: bufio.NewWriter(w), sum: sha256.New()}
	return a, writeLine(io.MultiWriter(a.out, a.sum), header{formatName, formatVersion, time.Now().UTC().Truncate(time.Second)})
}

func (a *archiveWriter) write(it item) error {
	if it.Key != nil {
		a.keys++
	}
	return writeLine(io.MultiWriter(a.out, a.sum), it)
}

func (a *archiveWriter) finish() error {
	_, _ = a.out.Write(trailer(a.keys, a.sum)) // Flush returns the error
	return a.out.Flush()
}

// A visitor is told what a backup holds, in order. Its checksum is known only after the last.
type visitor interface {
	settings(client.Bucket, client.Props) error
	bucket(client.Bucket) error
	object(client.Object) error
}

var errCut = errors.New("the backup is cut short: its last line is missing or incomplete")

func readArchive(r io.Reader, v visitor) error {
	in := bufio.NewReader(transform.NewReader(r, strict.Text()))
	if err := checkOpening(in); err != nil {
		return err
	}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLineBytes)
	lines.Split(wholeLines)

	a := archiveReader{visitor: v, sum: sha256.New()}
	for lines.Scan() {
		if err := a.read(lines.Bytes()); err != nil {
			return err
		}
	}
	if lines.Err() == nil && !a.ended {
		return errCut
	}
	return lines.Err()
}

// checkOpening says what a file is instead, if it does not begin as a backup does.
func checkOpening(in *bufio.Reader) error {
	start, err := in.Peek(256)
	switch start = bytes.TrimSpace(start); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case bytes.HasPrefix(start, []byte(headerOpening)):
		return nil
	case len(start) == 0 && err != nil:
		return errors.New("the file is empty")
	case bytes.Contains(start, []byte(`"`+formatName+`"`)):
		return errors.New("the backup was edited or reformatted, so its checksum cannot be checked; use the file as kvd wrote it")
	}
	return errors.New("it is not a kvd backup; decompress it if it is compressed, or use kvd import if it is an export")
}

// wholeLines yields only lines that have their end, and leaves that out.
func wholeLines(data []byte, atEOF bool) (int, []byte, error) {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1, bytes.TrimSuffix(data[:i], []byte("\r")), nil
	}
	if atEOF && len(bytes.TrimSpace(data)) > 0 {
		return 0, nil, errCut
	}
	return 0, nil, nil
}

type archiveReader struct {
	visitor visitor
	sum     hash.Hash
	number  int64
	keys    int64
	current client.Bucket
	begun   bool
	ended   bool
}

func (a *archiveReader) damaged(cause error) error {
	return fmt.Errorf("the backup is damaged at line %d: %w", a.number, cause)
}

func (a *archiveReader) read(line []byte) error {
	a.number++
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	if a.ended {
		return a.damaged(errors.New("there is more after its end"))
	}
	a.ended = bytes.HasPrefix(line, []byte(trailerOpening))
	if a.ended {
		if !bytes.Equal(line, bytes.TrimSpace(trailer(a.keys, a.sum))) {
			return errors.New("the backup is damaged or was edited: its checksum does not match")
		}
		return nil
	}
	a.sum.Write(line)
	a.sum.Write([]byte{'\n'})
	if !a.begun {
		a.begun = true
		return a.header(line)
	}
	it, err := parseLine[item](line)
	switch {
	case err != nil:
		return a.damaged(err)
	case it.Settings != nil && a.current.Name == "":
		return a.visitor.settings(it.Settings.bucket(), it.Settings.Props)
	case it.Bucket != nil && it.Bucket.Name != "":
		a.current = it.Bucket.bucket()
		return a.visitor.bucket(a.current)
	case a.current.Name == "":
		return a.damaged(errors.New("it belongs to no bucket"))
	}
	o, err := it.object(a.current)
	if err != nil {
		return a.damaged(err)
	}
	a.keys++
	return a.visitor.object(o)
}

func (a *archiveReader) header(line []byte) error {
	var h header
	if err := json.Unmarshal(line, &h); err != nil {
		return a.damaged(err)
	}
	if h.Version != formatVersion {
		return fmt.Errorf("the backup has format version %d, and this kvd reads version %d; use the kvd that made it, or a later one", h.Version, formatVersion)
	}
	return nil
}
