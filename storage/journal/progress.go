package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
)

// ProgressFile says how much the other files must hold. A log cannot say that of
// itself: one that has lost its end looks just like one that a crash cut short.
//
// It is progressMagic, and a record under that key of six big-endian numbers. It is
// overwritten in place, which a disk does whole or not at all within one sector.
const ProgressFile = "PROGRESS"

const (
	progressDraft = ProgressFile + ".new"
	progressMagic = "kvd progress 2\n"
)

// progress is a lower bound. Whatever it speaks of was synced before it was
// written, so it is true whether or not its latest version reaches the disk.
type progress struct {
	// Version is one that the base has durably reached.
	Version uint64
	// Checkpointed is the number of the last journal file whose ops are all in the
	// base. No file up to it may be replayed, as the base may hold later ops.
	Checkpointed uint64
	// Ends says how far the entries go in the last two journal files. There are
	// never more: one is being checkpointed while the other is appended to.
	Ends [2]fileEnd
}

type fileEnd struct {
	Number uint64
	Offset int64
}

func (p progress) encode() []byte {
	numbers, _ := binary.Append(nil, binary.BigEndian, p) // it has a fixed size
	return kv.Seal([]byte(progressMagic), []byte(progressMagic), numbers)
}

func parseProgress(data []byte) (p progress, err error) {
	record, ours := bytes.CutPrefix(data, []byte(progressMagic))
	numbers, intact := kv.Unseal([]byte(progressMagic), record)
	if !ours || !intact {
		return p, errors.New(ProgressFile + " is damaged, or a newer kvd wrote it; run that kvd, or if no other file " +
			"has been harmed, delete this one and start again")
	}
	_, err = binary.Decode(numbers, binary.BigEndian, &p)
	return p, err
}

// end returns how far a file's entries are known to go.
func (p progress) end(number uint64) int64 {
	if i := slices.IndexFunc(p.Ends[:], func(e fileEnd) bool { return e.Number == number }); i >= 0 {
		return p.Ends[i].Offset
	}
	return 0
}

// A progressWriter keeps the progress file up to date.
type progressWriter struct {
	file disk.File
	mu   sync.Mutex // guards now, and orders the writes to the file
	now  progress
}

// replaceProgress durably replaces the progress file, which may be missing or empty.
func replaceProgress(dir Dir, p progress) error {
	draft, err := dir.OpenFile(progressDraft, os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = draft.WriteAt(p.encode(), 0)
	if err == nil {
		err = draft.Sync()
	}
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	if err := dir.Rename(progressDraft, ProgressFile); err != nil {
		return err
	}
	return dir.Sync()
}

// appended records that a journal file is durable up to an offset. It does not
// sync, which would double the cost of every write. The record thus outlives
// the process, and after a power cut is at worst as old as the last checkpoint.
func (w *progressWriter) appended(end fileEnd) error {
	return w.update(func(p *progress) { p.Ends[end.Number%uint64(len(p.Ends))] = end })
}

// reached durably records the base's version, and that it holds the journal files up to a number.
func (w *progressWriter) reached(version, checkpointed uint64) error {
	err := w.update(func(p *progress) { p.Version, p.Checkpointed = version, max(p.Checkpointed, checkpointed) })
	if err != nil {
		return err
	}
	return w.file.Sync()
}

func (w *progressWriter) update(change func(*progress)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.now)
	_, err := w.file.WriteAt(w.now.encode(), 0)
	return err
}
