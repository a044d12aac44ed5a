package journal

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/kvd/kvd/storage/internal/kv"
)

// A Recovery is what an earlier run left in a directory. Its steps come in
// order: Inspect, which changes nothing, then Replay, and then Start.
type Recovery struct {
	dir      Dir
	progress progress
	recorded bool // there is a progress file

	files   []string // all the journal files
	pending []pendingFile
	last    uint64 // the greatest number that a file is known to have had
}

// A pendingFile holds ops that the base may lack.
type pendingFile struct {
	name string
	ops  orderedOps
}

// Inspect reads the progress file and the journal files, and fails unless they
// hold every write that is known to have been acknowledged.
func Inspect(dir Dir) (*Recovery, error) {
	r := &Recovery{dir: dir}
	data, err := dir.ReadFile(ProgressFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	r.recorded = len(data) > 0
	if r.recorded {
		r.progress, err = parseProgress(data)
		if err != nil {
			return nil, err
		}
	}
	names, err := dir.Names()
	if err != nil {
		return nil, err
	}
	r.last = r.progress.Checkpointed
	for _, end := range r.progress.Ends {
		if name := fileName(end.Number); end.Number > r.progress.Checkpointed && !slices.Contains(names, name) {
			return nil, kv.Damaged(name, "is missing")
		}
	}
	r.files = slices.DeleteFunc(names, func(name string) bool { return !IsFile(name) })
	for i, name := range r.files {
		// The files of format 1 are replayed before the first progress file is written.
		number, format1, _ := parseFileName(name)
		if r.recorded && (format1 || number <= r.progress.Checkpointed) {
			continue
		}
		if err := r.load(name, r.progress.end(number), i == len(r.files)-1); err != nil {
			return nil, err
		}
		r.last = number
	}
	return r, nil
}

func (r *Recovery) load(name string, end int64, last bool) error {
	data, err := r.dir.ReadFile(name)
	if err != nil {
		return err
	}
	ops, err := parseFile(data, end, last)
	if err != nil {
		return kv.Damaged(name, "is damaged: %v", err)
	}
	o := newOrderedOps()
	o.apply(ops)
	r.pending = append(r.pending, pendingFile{name, o})
	return nil
}

// Version returns a version that the base must have reached. It is not known in a
// directory of format 1, or in one that has lost its progress file.
func (r *Recovery) Version() (version uint64, known bool) { return r.progress.Version, r.recorded }

// MarkNew durably records that the directory has never held a row. A crash while
// the base creates its files is then not taken for the loss of some of them.
func (r *Recovery) MarkNew() error {
	r.recorded = true
	return replaceProgress(r.dir, r.progress)
}

// Replay gives the base the ops of the journal files. It may be interrupted at any point.
func (r *Recovery) Replay(base Base) error {
	for _, f := range r.pending {
		// The last entry may have been waiting for its sync when the process died. The
		// base must not get a part of it unless the rest will outlive a power cut.
		file, err := r.dir.OpenFile(f.name, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
		for ops := range f.ops.transactions() {
			if err := base.Write(ops); err != nil {
				return err
			}
		}
	}
	r.pending = nil
	return nil
}

// Start deletes the replayed files, and returns a journal that owns the base.
func (r *Recovery) Start(base Base) (*Journal, error) {
	j, err := r.startStill(base)
	if err == nil {
		j.ticker.Go(j.checkpointLoop)
	}
	return j, err
}

// startStill returns a journal that does nothing by the clock.
func (r *Recovery) startStill(base Base) (*Journal, error) {
	// The base's new files must be durable before the progress file speaks of them.
	if err := r.dir.Sync(); err != nil {
		return nil, err
	}
	now := progress{Version: base.Version(), Checkpointed: r.last}
	err := replaceProgress(r.dir, now)
	for _, name := range r.files {
		if err == nil {
			err = r.dir.Remove(name)
		}
	}
	free, freeErr := base.Free()
	if err := cmp.Or(err, freeErr); err != nil {
		return nil, err
	}
	file, err := r.dir.OpenFile(ProgressFile, 0)
	if err != nil {
		return nil, err
	}
	j := &Journal{
		dir: r.dir, base: base, progress: &progressWriter{file: file, now: now},
		number: r.last, overlays: overlays{newOverlay(0)}, stop: make(chan struct{}),
	}
	j.free.Store(free)
	j.close = sync.OnceValue(j.shutDown)
	return j, nil
}
