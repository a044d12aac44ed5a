// Package journal is the write-ahead log in front of a slower store, the base. A
// write costs one append and one sync, and is then read from an overlay in memory.
// A checkpoint later gives the base only the last op on each key, in key order, and
// deletes the file.
//
// Three rules make a crash or a power cut harmless at any point.
//
//   - A write returns only when its entry, and the name of its file, are durable.
//   - The base holds at most a part of the oldest file that is not checkpointed, so
//     replaying such files in order is always right. A write that goes straight to
//     the base therefore waits until every file is checkpointed.
//   - The progress file speaks only of what is durable already. Files that hold
//     less than it says have been damaged, and are refused.
package journal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
)

const (
	// A journal file is checkpointed when it has so many bytes, or its overlay has,
	// or within two ticks. They bound the time that a restart takes, the memory held,
	// and how late the base learns of the space that it can reclaim.
	journalBytes   = 64 << 20
	overlayBytes   = 16 << 20
	checkpointTick = 5 * time.Second

	// A checkpoint goes in steps, and while it is in no hurry rests after each for some times
	// as long. Requests then do not queue behind it for the processor. Replicas start theirs
	// together, so each draws its own factor, and they fill their bases' memtables apart.
	checkpointStepBytes = 1 << 20
	checkpointStepOps   = 1024
	minRestFactor       = 8
	maxRestFactor       = 24
	// maxCheckpointRest is for each checkpointStepBytes, so an overlay's rests add up to less than a tick.
	maxCheckpointRest = 200 * time.Millisecond

	// With less free space than this, nothing is written twice.
	journalFreeBytes = 1 << 30
	// Ops that are this large on average gain nothing from the journal.
	directOpBytes = 64 << 10
)

// A Dir is the directory that the journal shares with the base. The real one is a
// [disk.Dir], which says what a power cut may undo.
type Dir interface {
	Names() ([]string, error)
	ReadFile(name string) ([]byte, error)
	OpenFile(name string, flags int) (disk.File, error)
	Rename(from, to string) error
	Remove(name string) error
	Sync() error
}

// A Base is the store behind a journal. Its health stands for that of both.
type Base interface {
	GetUpTo(key []byte, maxBytes int) ([]byte, error)
	Cached(key []byte) []byte
	Snapshot() (kv.Snapshot, error)
	// Write applies the ops, all or none, and syncs them. It may leave the names of
	// the files that it creates unsynced.
	Write(ops []kv.Op) error
	// Version grows with each Write.
	Version() uint64
	// Busy hears of the bytes of each write that the journal takes.
	Busy(bytes int64)
	Free() (int64, error)
	Probe() error
	// Fail makes Err, and every later call, return the cause.
	Fail(cause error)
	Err() error
	Close() error
}

// A Journal and its base together are a storage engine.
type Journal struct {
	dir      Dir
	base     Base
	progress *progressWriter

	// writing is held for a Write or a rotation, and guards the next three.
	writing    sync.Mutex
	file       *appendFile // nil until the first write after a rotation
	number     uint64      // of the latest file
	checkpoint sync.WaitGroup
	awaited    atomic.Bool // the checkpoint is holding up a write

	// view guards overlays, which has one for each file. The last is file's.
	view     sync.Mutex
	overlays overlays
	// ordering guards the overlays' ordered ops. It is taken before view, which it spares the long wait.
	ordering sync.Mutex

	free   atomic.Int64 // at the last look, which a DB takes after each Write
	stop   chan struct{}
	ticker sync.WaitGroup
	close  func() error
}

// Write applies the ops in order, all or none, and returns when they are durable.
func (j *Journal) Write(ops []kv.Op) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if err := j.base.Err(); err != nil {
		return err
	}
	err := j.write(ops)
	if err != nil {
		j.base.Fail(err)
	}
	return err
}

func (j *Journal) write(ops []kv.Op) error {
	size := kv.WeighAll(ops).Bytes
	j.base.Busy(size)
	// Going round the journal takes a checkpoint first, which must be worth it.
	large := size >= journalBytes || size >= directOpBytes*int64(len(ops)) && size >= j.overlayBytes()
	if large || j.free.Load() < journalFreeBytes {
		return j.writeDirect(ops)
	}
	if err := j.append(ops); disk.OutOfDescriptors(err) {
		return j.writeDirect(ops)
	} else if err != nil {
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

func (j *Journal) writeDirect(ops []kv.Op) error {
	j.drain()
	if err := j.base.Write(ops); err != nil {
		return err
	}
	return j.secureBase(0)
}

// secureBase makes the base's files durable by name, and then records its version,
// and that it holds the journal files up to a number.
func (j *Journal) secureBase(checkpointed uint64) error {
	version := j.base.Version()
	if err := j.dir.Sync(); err != nil {
		return err
	}
	return j.progress.reached(version, checkpointed)
}

// Free returns the bytes of space left.
func (j *Journal) Free() (int64, error) {
	free, err := j.base.Free()
	j.free.Store(free)
	return free, err
}

// Probe proves that the disk still takes writes.
func (j *Journal) Probe() error { return j.base.Probe() }

func (j *Journal) overlayBytes() (total int64) {
	j.view.Lock()
	defer j.view.Unlock()
	for _, o := range j.overlays {
		total += o.bytes
	}
	return total
}

func (j *Journal) append(ops []kv.Op) (err error) {
	if j.file == nil {
		j.file, err = createFile(j.dir, j.number+1)
		if err != nil {
			return err
		}
		j.number++
	}
	if err := j.file.append(ops); err != nil {
		return err
	}
	return j.progress.appended(fileEnd{j.number, j.file.end})
}

// rotate starts the checkpoint of the current file, once the previous one has
// ended. After a failure the files stay as they are, for the next start.
func (j *Journal) rotate() {
	j.awaitCheckpoint()
	if j.file == nil {
		return
	}
	file, number := j.file.file, j.number
	j.file = nil
	if err := file.Close(); err != nil {
		j.base.Fail(err)
	}
	if j.base.Err() != nil {
		return
	}
	j.view.Lock()
	j.overlays = append(j.overlays, newOverlay(len(j.overlays[0].entries)))
	j.view.Unlock()
	j.checkpoint.Go(func() {
		if err := j.retire(number); err != nil {
			j.base.Fail(err)
			return
		}
		j.view.Lock()
		defer j.view.Unlock()
		j.overlays = overlays{j.overlays[1]}
	})
}

// retire moves a file's ops to the base, and deletes it. The deletion needs no sync,
// as the progress file keeps the file from being replayed.
func (j *Journal) retire(number uint64) error {
	var moved int64
	var rest time.Duration
	factor := minRestFactor + rand.N[time.Duration](maxRestFactor-minRestFactor)
	for ops := range j.inOrder(func() {})[0].transactions() {
		if moved > 0 && !j.pressed(moved) {
			time.Sleep(rest)
		}
		start := time.Now()
		if err := j.base.Write(ops); err != nil {
			return err
		}
		size := kv.WeighAll(ops).Bytes
		moved, rest = moved+size, min(factor*time.Since(start), maxCheckpointRest*time.Duration(min(size, checkpointStepBytes))/checkpointStepBytes)
	}
	if err := j.secureBase(number); err != nil {
		return err
	}
	return j.dir.Remove(fileName(number))
}

// drain leaves everything in the base, unless the engine has failed.
func (j *Journal) drain() {
	j.rotate()
	j.awaitCheckpoint()
}

func (j *Journal) awaitCheckpoint() {
	j.awaited.Store(true)
	defer j.awaited.Store(false)
	j.checkpoint.Wait()
}

// pressed reports whether a checkpoint that has moved so many bytes must keep going,
// to be over well before the next file is full.
func (j *Journal) pressed(moved int64) bool {
	j.view.Lock()
	defer j.view.Unlock()
	return j.awaited.Load() || moved < j.overlays[1].bytes*3/2
}

func (j *Journal) checkpointLoop() {
	ticker := time.NewTicker(checkpointTick)
	defer ticker.Stop()
	// A file is due if it was there at the last tick.
	for seen := uint64(0); ; {
		select {
		case <-ticker.C:
		case <-j.stop:
			return
		}
		j.writing.Lock()
		if j.number == seen {
			j.rotate()
		}
		seen = j.number
		j.writing.Unlock()
	}
}

// Get returns the durable value of a key.
func (j *Journal) Get(key []byte) ([]byte, error) { return j.GetUpTo(key, 0) }

// GetUpTo is Get, but does not read a value of more than maxBytes from the base, unless that is 0.
func (j *Journal) GetUpTo(key []byte, maxBytes int) ([]byte, error) {
	j.view.Lock()
	op, found := j.overlays.get(key)
	j.view.Unlock()
	if !found {
		return j.base.GetUpTo(key, maxBytes)
	}
	if err := j.base.Err(); err != nil {
		return nil, err
	}
	return op.Row()
}

// Cached returns the durable value of a key if there is one in memory, and otherwise nil.
func (j *Journal) Cached(key []byte) []byte {
	j.view.Lock()
	op, found := j.overlays.get(key)
	j.view.Unlock()
	if !found {
		return j.base.Cached(key)
	}
	if op.Delete || j.base.Err() != nil {
		return nil
	}
	return op.Value
}

// Scan visits a snapshot of the durable rows that have the prefix and are not before from.
func (j *Journal) Scan(prefix, from []byte, visit func(key, value []byte) bool) error {
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	return j.withSnapshot(func(above layers, below kv.Snapshot) error { return above.scan(below, prefix, from, visit) })
}

// ScanBack visits, last first, a snapshot of the durable rows that are before to and not before from.
func (j *Journal) ScanBack(from, to []byte, visit func(key, value []byte) bool) error {
	return j.withSnapshot(func(above layers, below kv.Snapshot) error { return above.scanBack(below, from, to, visit) })
}

// withSnapshot calls read with the overlays and the base as they were at one moment.
func (j *Journal) withSnapshot(read func(above layers, below kv.Snapshot) error) error {
	var below kv.Snapshot
	var err error
	above := j.inOrder(func() { below, err = j.base.Snapshot() })
	if err != nil {
		return err
	}
	defer below.Release()
	return read(above, below)
}

// inOrder returns the overlays' ops as they were when it called now.
func (j *Journal) inOrder(now func()) layers {
	j.ordering.Lock()
	defer j.ordering.Unlock()
	j.view.Lock()
	now()
	overlays, changes := j.overlays, make([][]kv.Op, len(j.overlays))
	for i, o := range overlays {
		changes[i] = o.takeChanges()
	}
	j.view.Unlock()
	ordered := make(layers, len(overlays))
	for i, o := range overlays {
		o.ordered.apply(changes[i])
		ordered[i] = o.ordered.snapshot()
	}
	return ordered
}

// Close checkpoints the journal, and closes the base.
func (j *Journal) Close() error { return j.close() }

func (j *Journal) shutDown() error {
	close(j.stop)
	j.ticker.Wait()
	j.writing.Lock()
	defer j.writing.Unlock()
	j.drain()
	return errors.Join(j.base.Close(), j.progress.file.Close())
}
