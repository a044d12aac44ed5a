package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/gofrs/flock"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/strict"
	"github.com/kvd/kvd/internal/base/outfile"
)

const (
	fileVersion = 1
	// maxFileBytes holds maxRefused keys of the longest kind.
	maxFileBytes = 64 << 20
)

// A File holds a mirror's state, and keeps other mirrors from it until it is closed or the process ends.
type File struct {
	path string
	lock *flock.Flock
}

type document struct {
	Version int `json:"kvd_mirror"`
	State
}

// OpenFile returns a nil State if the file is missing or empty.
func OpenFile(path string) (*File, *State, error) {
	resolved, err := outfile.Resolve(path)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot use %s: %w", path, err)
	}
	if info, err := os.Stat(resolved); err == nil && !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is not a regular file, so it cannot hold a mirror's state", path)
	}
	// Each save replaces the file, so the lock needs one of its own.
	f := &File{resolved, flock.New(resolved + ".lock")}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, nil, fmt.Errorf("cannot lock %s: %w", path, err)
	} else if !locked {
		return nil, nil, fmt.Errorf("another kvd mirror is running on %s", path)
	}
	state, err := f.read()
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, state, nil
}

func (f *File) read() (*State, error) {
	file, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxFileBytes), unicode.BOMOverride(transform.Nop)))
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return nil, err
	}
	state, err := parseState(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a mirror's state, or is damaged: %w\nname another file; if this one was the mirror's, remove it and pass --force, which compares every key", f.path, err)
	}
	return state, nil
}

func parseState(text []byte) (*State, error) {
	var d document
	err := strict.Object(text, &d)
	switch {
	case d.Version > fileVersion:
		return nil, fmt.Errorf("it has version %d, from a later kvd", d.Version)
	case err != nil:
		return nil, err
	case d.Version != fileVersion:
		return nil, errors.New(`it lacks "kvd_mirror"`)
	case !slices.Contains([]Phase{Starting, Comparing, Following, Stopped}, d.Phase):
		return nil, fmt.Errorf("its phase is %.40q", d.Phase)
	case slices.Contains(d.Refused, ""):
		return nil, errors.New("a refused key has no name")
	}
	for _, p := range []Place{d.Source, d.Target} {
		// Every cluster would accept these, and the mirror could then overwrite a bucket that is not its own.
		if p.Cursor == "" || p.Cursor == client.SinceNow {
			return nil, errors.New("it lacks a cursor")
		}
	}
	return &d.State, nil
}

// Save replaces the file as a whole, so a kill or a power cut leaves either state.
func (f *File) Save(s State) error {
	return outfile.Write(f.path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(document{fileVersion, s})
	})
}

// Close leaves the lock's file in place, since another mirror may have it open already.
func (f *File) Close() error { return f.lock.Close() }
