package badgerdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/ristretto/v2/z"

	"github.com/kvd/kvd/storage/internal/kv"
)

// A fileKind is one of the kinds of file that Badger numbers.
type fileKind struct {
	ext    string
	digits int
}

var (
	tableFiles   = fileKind{".sst", 6}
	valueLogs    = fileKind{".vlog", 6}
	memtableLogs = fileKind{".mem", 5}
	fileKinds    = []fileKind{tableFiles, valueLogs, memtableLogs}
)

const (
	// discardFile counts the dead bytes in each value log.
	discardFile      = "DISCARD"
	minDiscardBytes  = 1 << 20
	discardSlotBytes = 16
	// Without encryption, the key registry is a random block and this text.
	registryText  = "Hello Badger"
	registryBytes = 16 + len(registryText)
	// asideSuffix hides a stray file from Badger.
	asideSuffix = ".kvd-aside"
)

func (k fileKind) name(id uint64) string { return fmt.Sprintf("%0*d%s", k.digits, id, k.ext) }

// parse accepts only a name that Badger would have given.
func (k fileKind) parse(name string) (id uint64, ok bool) {
	id, err := strconv.ParseUint(strings.TrimSuffix(name, k.ext), 10, 32)
	return id, err == nil && id > 0 && k.name(id) == name
}

// IsFile reports whether a name is that of a file of Badger's.
func IsFile(name string) bool {
	return slices.Contains([]string{badger.ManifestFilename, badger.KeyRegistryFileName, discardFile, "LOCK"}, name) ||
		slices.ContainsFunc(fileKinds, func(k fileKind) bool { _, ok := k.parse(name); return ok })
}

// files is a listing of the directory.
type files struct {
	dir string
	ids map[fileKind][]uint64 // in order
	// strays are not Badger's, but have an extension that it takes for its own.
	strays []string
}

func listFiles(dir string) (files, error) {
	f := files{dir: dir, ids: map[fileKind][]uint64{}}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name, aside := strings.CutSuffix(entry.Name(), asideSuffix)
		for _, kind := range fileKinds {
			if id, ok := kind.parse(name); ok && !aside {
				f.ids[kind] = append(f.ids[kind], id)
			} else if !ok && strings.HasSuffix(name, kind.ext) {
				f.strays = append(f.strays, name)
			}
		}
	}
	for _, ids := range f.ids {
		slices.Sort(ids)
	}
	return f, err
}

func (f files) path(name string) string { return filepath.Join(f.dir, name) }

func (f files) exists(name string) bool {
	_, err := os.Lstat(f.path(name))
	return err == nil
}

// size is 0 for a file that is missing.
func (f files) size(name string) int64 {
	info, err := os.Stat(f.path(name))
	if err != nil {
		return 0
	}
	return info.Size()
}

// read maps a file for the length of a call, which is shielded.
func (f files) read(name string, use func(data []byte) error) error {
	if f.size(name) == 0 {
		return shielded(func() error { return use(nil) })
	}
	mapped, err := z.OpenMmapFile(f.path(name), os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(shielded(func() error { return use(mapped.Data) }), z.Munmap(mapped.Data), mapped.Fd.Close())
}

// withoutStrays renames the stray files for the length of a call. Badger lists the
// directory only as it opens, and then fails on a name such as "notes.vlog". A file that a
// crash leaves renamed gets its name back in the next call.
func (f files) withoutStrays(call func() error) (err error) {
	for _, name := range f.strays {
		path := f.path(name)
		if !f.exists(name + asideSuffix) {
			if err := os.Rename(path, path+asideSuffix); err != nil {
				return err
			}
		}
		defer func() {
			if !f.exists(name) {
				err = errors.Join(err, os.Rename(path+asideSuffix, path))
			}
		}()
	}
	return kv.Recovering(call)
}

// plausibleDiscards reports whether Badger can use the content of discardFile, which is
// slots of a value log's ID and its count, up to an ID of 0. Badger looks for ever for a
// slot whose ID is repeated, or has more than 32 bits.
func plausibleDiscards(counts []byte) bool {
	if len(counts) < minDiscardBytes || len(counts)%discardSlotBytes != 0 {
		return false
	}
	var previous uint64
	for slot := range slices.Chunk(counts, discardSlotBytes) {
		id := binary.BigEndian.Uint64(slot)
		if id <= previous || id > math.MaxUint32 {
			return id == 0
		}
		previous = id
	}
	return false
}

// prepare sets right what would trip Badger up, and loses no row by it. It comes only
// after the files have passed inspection.
func (f files) prepare() error {
	// Badger makes these two anew. They hold no rows, and only a statistic.
	var useless []string
	registry, _ := os.ReadFile(f.path(badger.KeyRegistryFileName))
	if len(registry) != registryBytes || !bytes.HasSuffix(registry, []byte(registryText)) {
		useless = append(useless, badger.KeyRegistryFileName)
	}
	if counts, _ := os.ReadFile(f.path(discardFile)); !plausibleDiscards(counts) {
		useless = append(useless, discardFile)
	}
	// A crash can leave a log that was half created or half deleted, on which Badger fails.
	for _, kind := range []fileKind{valueLogs, memtableLogs} {
		for _, id := range f.ids[kind] {
			if f.size(kind.name(id)) == 0 {
				useless = append(useless, kind.name(id))
			}
		}
	}
	for _, name := range useless {
		if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	if ids := f.ids[valueLogs]; len(ids) > 0 {
		return f.sealValueLog(ids[len(ids)-1])
	}
	return nil
}
