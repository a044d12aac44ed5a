package badgerdb

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/storage/internal/kv"
)

// Expected is what is known of Badger's files from outside them.
type Expected struct {
	// Version is one that they must have reached.
	Version uint64
	// Unrecorded says that they were in use, but that there is no record of their version.
	// They may then be of format 1, which lacks the row under latestKey.
	Unrecorded bool
}

// inspect fails if Badger, on opening the files, would lose a transaction that it had
// made durable. Apart from mending flipped bits, it changes nothing.
//
// Transactions are numbered without gaps. The tables that the manifest names hold all
// up to some version, and the memtables' logs go on from there. Whichever of these files
// has lost something, either that sequence has a gap or it ends too soon. Values in the
// value logs need no check here: a row whose value is lost is found, and reads as corrupt.
func (f files) inspect(expected Expected, log *slog.Logger) error {
	if expected == (Expected{}) {
		// Nothing is known to be durable, so a crash may have left any file half made.
		if !f.exists(badger.ManifestFilename) && len(f.ids[tableFiles]) == 0 {
			return nil
		}
	}
	listed, err := f.readManifest()
	if err != nil {
		return err
	}
	inTables, err := f.inspectTables(listed, log)
	if err != nil {
		return err
	}
	if err := f.inspectLogHeaders(); err != nil {
		return err
	}
	logs, err := f.followLogs(inTables, expected.Unrecorded)
	if err != nil {
		return err
	}
	// An unlisted table is the debris of a flush or a compaction, and holds nothing new.
	for _, id := range f.ids[tableFiles] {
		if !slices.Contains(listed, id) && f.maxVersionOf(id) > logs.reached {
			return kv.Damaged(badger.ManifestFilename, "is damaged: it does not list %s, which holds rows that no other file has", tableFiles.name(id))
		}
	}
	switch {
	case logs.gap || logs.reached < expected.Version:
		return kv.Damaged(f.suspects(), "is damaged or missing: writes after number %d are lost", logs.reached)
	case expected.Unrecorded:
		return f.inspectPresence()
	}
	return nil
}

// readManifest returns the IDs of the tables that Badger will keep.
func (f files) readManifest() (ids []uint64, err error) {
	file, err := os.Open(f.path(badger.ManifestFilename))
	if errors.Is(err, os.ErrNotExist) {
		return nil, kv.Damaged(badger.ManifestFilename, "is missing")
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var manifest badger.Manifest
	err = kv.Recovering(func() (err error) {
		manifest, _, err = badger.ReplayManifestFile(file, 0, badger.DefaultOptions(f.dir).WithLogger(nil))
		return err
	})
	if err != nil {
		return nil, kv.Damaged(badger.ManifestFilename, "is damaged")
	}
	for id := range manifest.Tables {
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids, nil
}

// inspectTables checks every block, and returns the greatest version in any.
func (f files) inspectTables(ids []uint64, log *slog.Logger) (version uint64, err error) {
	versions := make([]uint64, len(ids)+1)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, id := range ids {
		group.Go(func() (err error) {
			versions[i], err = f.inspectTable(tableFiles.name(id), log)
			return err
		})
	}
	err = group.Wait()
	return slices.Max(versions), err
}

func (f files) inspectTable(name string, log *slog.Logger) (version uint64, err error) {
	if !f.exists(name) {
		return 0, kv.Damaged(name, "is missing, or %s, which lists it, has lost its end", badger.ManifestFilename)
	}
	var damage, failure error
	err = f.read(name, func(data []byte) error {
		damage = shielded(func() error {
			t, err := newTableCheck(data)
			if err != nil {
				return err
			}
			t.mend = func(entries []byte, offset int, sum uint32) bool {
				at, mask, found := flippedBit(entries, sum)
				if found {
					failure = errors.Join(failure, f.writeByte(name, offset+at, entries[at]^mask))
					logMended(log, name, offset+at)
				}
				return found
			}
			version = t.maxVersion
			return t.checkAll()
		})
		return failure
	})
	if damage != nil {
		return 0, damagedTable(name, damage)
	}
	return version, err
}

func (f files) writeByte(name string, offset int, b byte) error {
	file, err := os.OpenFile(f.path(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte{b}, int64(offset))
	return errors.Join(err, file.Sync(), file.Close())
}

// maxVersionOf is 0 for a table that was never finished.
func (f files) maxVersionOf(id uint64) (version uint64) {
	_ = f.read(tableFiles.name(id), func(data []byte) error {
		t, err := newTableCheck(data)
		if err == nil {
			version = t.maxVersion
		}
		return err
	})
	return version
}

// inspectLogHeaders finds what would fail Badger halfway through opening.
func (f files) inspectLogHeaders() error {
	for _, kind := range []fileKind{memtableLogs, valueLogs} {
		for _, id := range f.ids[kind] {
			err := f.read(kind.name(id), func(data []byte) error {
				if !allZero(data[:min(keyIDBytes, len(data))]) {
					return kv.Damaged(kind.name(id), "is damaged: its first %d bytes should be zero", keyIDBytes)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// A logSequence is how far the memtables' logs continue the tables.
type logSequence struct {
	reached uint64 // every version up to this one is there
	gap     bool   // and so is one that comes later than the next
}

func (f files) followLogs(inTables uint64, unrecorded bool) (logSequence, error) {
	s := logSequence{reached: inTables}
	// In format 1 a compaction may have dropped the tables' last versions.
	anyStart := unrecorded && inTables > 0
	for _, id := range f.ids[memtableLogs] {
		err := f.read(memtableLogs.name(id), func(data []byte) error {
			end := walkLog(data, func(e logEntry) {
				if e.flags&endsTransaction != 0 {
					s.gap = s.gap || e.version > s.reached+1 && !anyStart
					if !s.gap {
						s.reached, anyStart = max(s.reached, e.version), false
					}
				}
			})
			// Without a record, only a later transaction shows that this is no torn end.
			s.gap = s.gap || unrecorded && lastCommitIn(data[end:]) > s.reached+1
			return nil
		})
		if err != nil {
			return s, err
		}
	}
	return s, nil
}

// suspects names the files that may have held the transactions which are lost.
func (f files) suspects() string {
	var names []string
	for _, id := range f.ids[memtableLogs] {
		names = append(names, memtableLogs.name(id))
	}
	if len(names) == 0 {
		return fmt.Sprintf("a file such as %s, or else %s,", memtableLogs.name(1), badger.ManifestFilename)
	}
	return fmt.Sprintf("%s, or another %s file,", strings.Join(names, " or "), memtableLogs.ext)
}

// inspectPresence looks for the files that every directory in use has. With the record
// gone too, the lack of one means that many may be lost, and nothing can say which.
func (f files) inspectPresence() error {
	for _, name := range []string{badger.KeyRegistryFileName, discardFile} {
		if !f.exists(name) {
			return kv.Damaged(name, "is missing, and other files may be")
		}
	}
	if len(f.ids[valueLogs]) == 0 {
		return kv.Damaged("every "+valueLogs.ext+" file", "is missing")
	}
	return nil
}
