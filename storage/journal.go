package storage

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	journalExt = ".journal"

	// A journal file is checkpointed when it has so many bytes, or its overlay has,
	// or within two ticks. They bound the time that a restart takes, the memory held,
	// and how late Badger learns of the space that it can reclaim.
	journalBytes   = 64 << 20
	overlayBytes   = 16 << 20
	checkpointTick = 5 * time.Second

	// A checkpoint goes in steps, and while it is in no hurry rests after each for
	// checkpointRest times as long. Requests then do not queue behind it for the processor.
	checkpointStepBytes = 1 << 20
	checkpointRest      = 8
	maxCheckpointRest   = 200 * time.Millisecond

	// With less free space than this, nothing is written twice.
	journalFreeBytes = 1 << 30
	// Ops that are this large on average gain nothing from the journal.
	directOpBytes = 64 << 10
)

// A journal is the engine in front of Badger. A write costs one append and one
// sync, and is then read from an overlay in memory. A checkpoint later gives Badger
// only the last op on each key, in key order, and deletes the file.
//
// Badger holds a part of the oldest overlay at most, so replaying the files that
// are left, in order, is right wherever a crash interrupts a checkpoint.
type journal struct {
	*badgerEngine
	opened *os.File // the directory

	// writing is held for a Write or a rotation, and guards the next three.
	writing    sync.Mutex
	file       *journalFile // nil until the first write after a rotation
	files      int
	checkpoint sync.WaitGroup
	awaited    atomic.Bool // the checkpoint is holding up a write

	// view guards overlays, which has one for each file. The last is file's.
	view     sync.Mutex
	overlays overlays

	free   atomic.Int64 // at the last look, which a DB takes after each Write
	stop   chan struct{}
	ticker sync.WaitGroup
	close  func() error
}

func openJournal(cfg BadgerConfig) (*journal, error) {
	e, err := openBadger(cfg)
	if err != nil {
		return nil, err
	}
	j := &journal{badgerEngine: e, overlays: overlays{newOverlay()}, stop: make(chan struct{})}
	j.close = sync.OnceValue(j.shutDown)
	if j.opened, err = os.Open(j.dir); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	if err = j.replay(); err == nil {
		_, err = j.Free()
	}
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (j *journal) replay() error {
	entries, err := os.ReadDir(j.dir)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) != journalExt })
	for i, entry := range entries {
		path := filepath.Join(j.dir, entry.Name())
		data, err := readJournalFile(path)
		if err != nil {
			return err
		}
		ops, err := parseJournal(data, i == len(entries)-1)
		if err != nil {
			return fmt.Errorf("%s is damaged (%w); replace this node with one on an empty directory", entry.Name(), err)
		}
		o := newOverlay()
		o.apply(ops)
		if err := j.retire(path, o, func(int64) bool { return true }); err != nil {
			return err
		}
	}
	j.cache = cache{limit: j.cache.limit} // its values would keep the whole files in memory
	return nil
}

// syncDir makes the creation or deletion of a file durable. Windows has no such call.
func (j *journal) syncDir() error {
	if runtime.GOOS == "windows" {
		return nil
	}
	return j.opened.Sync()
}

// retire moves a file's ops to Badger, and durably deletes it.
func (j *journal) retire(path string, o *overlay, hurry func(moved int64) bool) error {
	var moved int64
	var rest time.Duration
	for ops := range o.transactions() {
		if moved > 0 && !hurry(moved) {
			time.Sleep(rest)
		}
		start := time.Now()
		if err := j.badgerEngine.Write(ops); err != nil {
			return err
		}
		moved, rest = moved+weighAll(ops).bytes, min(checkpointRest*time.Since(start), maxCheckpointRest)
	}
	if err := os.Remove(path); err != nil {
		return notWritable(err)
	}
	return j.syncDir()
}

func (j *journal) Write(ops []Op) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if err := j.usable(); err != nil {
		return err
	}
	size := weighAll(ops).bytes
	j.garbage.written.Add(size)
	// Going round the journal takes a checkpoint first, which must be worth it.
	large := size >= journalBytes || size >= directOpBytes*int64(len(ops)) && size >= j.overlayBytes()
	if large || j.free.Load() < journalFreeBytes {
		j.drain()
		return j.badgerEngine.Write(ops)
	}
	if err := j.append(ops); outOfDescriptors(err) {
		j.drain()
		return j.badgerEngine.Write(ops)
	} else if err != nil {
		j.fail(err)
		return err
	}
	j.view.Lock()
	o := j.overlays[len(j.overlays)-1]
	o.apply(ops)
	j.view.Unlock()
	if j.file.end >= journalBytes || o.bytes >= overlayBytes {
		j.rotate()
	}
	return nil
}

func (j *journal) Free() (int64, error) {
	free, err := j.badgerEngine.Free()
	j.free.Store(free)
	return free, err
}

func (j *journal) overlayBytes() (total int64) {
	j.view.Lock()
	defer j.view.Unlock()
	for _, o := range j.overlays {
		total += o.bytes
	}
	return total
}

func (j *journal) append(ops []Op) (err error) {
	if j.file == nil {
		j.files++
		if j.file, err = createJournalFile(filepath.Join(j.dir, fmt.Sprintf("%012d%s", j.files, journalExt))); err != nil {
			return err
		}
		if err := j.syncDir(); err != nil {
			return err
		}
	}
	return j.file.append(ops)
}

// rotate starts the checkpoint of the current file, once the previous one has
// ended. After a failure the files stay as they are, for the next start.
func (j *journal) rotate() {
	j.awaitCheckpoint()
	if j.file == nil {
		return
	}
	file := j.file.file
	j.file = nil
	if err := file.Close(); err != nil {
		j.fail(err)
	}
	if j.usable() != nil {
		return
	}
	j.view.Lock()
	full := j.overlays.snapshot()[0]
	j.overlays = append(j.overlays, newOverlay())
	j.view.Unlock()
	j.checkpoint.Go(func() {
		if err := j.retire(file.Name(), full, j.pressed); err != nil {
			j.fail(err)
			return
		}
		j.view.Lock()
		defer j.view.Unlock()
		j.overlays = overlays{j.overlays[1]}
	})
}

// drain leaves everything in Badger, unless the engine has failed.
func (j *journal) drain() {
	j.rotate()
	j.awaitCheckpoint()
}

func (j *journal) awaitCheckpoint() {
	j.awaited.Store(true)
	defer j.awaited.Store(false)
	j.checkpoint.Wait()
}

// pressed reports whether a checkpoint that has moved so many bytes must keep going,
// to be over well before the next file is full.
func (j *journal) pressed(moved int64) bool {
	j.view.Lock()
	defer j.view.Unlock()
	return j.awaited.Load() || moved < j.overlays[1].bytes*3/2
}

func (j *journal) checkpointLoop() {
	ticker := time.NewTicker(checkpointTick)
	defer ticker.Stop()
	// A file is due if it was there at the last tick.
	for seen := 0; ; {
		select {
		case <-ticker.C:
		case <-j.stop:
			return
		}
		j.writing.Lock()
		if j.files == seen {
			j.rotate()
		}
		seen = j.files
		j.writing.Unlock()
	}
}

func (j *journal) Get(key []byte) ([]byte, error) {
	j.view.Lock()
	op, found := j.overlays.get(key)
	j.view.Unlock()
	if !found {
		return j.badgerEngine.Get(key)
	}
	if err := j.usable(); err != nil {
		return nil, err
	}
	return op.row()
}

func (j *journal) Scan(prefix, from []byte, visit func(key, value []byte) bool) error {
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	var above overlays
	j.view.Lock()
	if j.overlays.seek(prefix, from).Key != nil {
		above = j.overlays.snapshot()
	}
	version, err := j.enter()
	j.view.Unlock()
	if err != nil {
		return err
	}
	defer j.leave(version)
	return above.scan(prefix, from, func(visit visitor) error { return j.scanAt(version, prefix, from, visit) }, visit)
}

func (j *journal) Close() error { return j.close() }

func (j *journal) shutDown() error {
	close(j.stop)
	j.ticker.Wait()
	j.writing.Lock()
	defer j.writing.Unlock()
	j.drain()
	return errors.Join(j.badgerEngine.Close(), j.opened.Close())
}
