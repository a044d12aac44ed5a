package fakedisk

import (
	"cmp"
	"hash/crc32"
	"time"

	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/journal"
)

// engine is one process's use of a disk, until it closes or crashes.
type engine struct {
	disk    *Disk
	stopped chan struct{} // closed under the disk's lock, after cause is set
	cause   error
	journal *journal.Journal // nil unless the disk has one
}

// stop needs the disk's lock.
func (e *engine) stop(cause error) {
	if e != nil && e.cause == nil {
		e.cause = cause
		close(e.stopped)
		if e.journal != nil {
			e.disk.files.dir.Stop()
			_ = e.journal.Close() // it can change nothing any more
		}
	}
}

func (e *engine) err() error {
	select {
	case <-e.stopped:
		return e.cause
	default:
		return nil
	}
}

func (e *engine) Get(key []byte) ([]byte, error) {
	e.disk.mu.Lock()
	defer e.disk.mu.Unlock()
	if e.cause != nil {
		return nil, e.cause
	}
	if e.journal != nil {
		return e.journal.Get(key)
	}
	r, ok := e.disk.rows.Get(row{key: key})
	if !ok {
		return nil, storage.ErrNotFound
	}
	return r.value, nil
}

// GetUpTo has every value in memory anyway.
func (e *engine) GetUpTo(key []byte, _ int) ([]byte, error) { return e.Get(key) }

// Cached has about half of the rows, so that tests take both ways of reading.
func (e *engine) Cached(key []byte) []byte {
	value, err := e.Get(key)
	if err != nil || crc32.ChecksumIEEE(value)%2 == 0 {
		return nil
	}
	return value
}

func (e *engine) Scan(prefix, from []byte, visit func(key, value []byte) bool) error {
	whileOpen := func(key, value []byte) bool { return e.err() == nil && visit(key, value) }
	if e.journal != nil {
		err := e.journal.Scan(prefix, from, whileOpen)
		return cmp.Or(e.err(), err)
	}
	scan(e.disk.snapshot(), prefix, from, whileOpen)
	return e.err()
}

func (e *engine) ScanBack(from, to []byte, visit func(key, value []byte) bool) error {
	whileOpen := func(key, value []byte) bool { return e.err() == nil && visit(key, value) }
	if e.journal != nil {
		err := e.journal.ScanBack(from, to, whileOpen)
		return cmp.Or(e.err(), err)
	}
	scanBack(e.disk.snapshot(), from, to, whileOpen)
	return e.err()
}

func (e *engine) Write(ops []storage.Op) error {
	d := e.disk
	d.mu.Lock()
	delay := d.syncDelay
	d.mu.Unlock()
	if delay != nil {
		timer := time.NewTimer(delay())
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-e.stopped:
		}
	}
	return e.sync(ops)
}

// Probe draws no sync delay, so it leaves a test's random sequence alone.
func (e *engine) Probe() error { return e.sync(nil) }

// sync waits out the holds, then makes the ops durable and visible in one step.
func (e *engine) sync(ops []storage.Op) error {
	d := e.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.holds > 0 && e.cause == nil {
		released := d.released
		d.mu.Unlock()
		select {
		case <-released:
		case <-e.stopped:
		}
		d.mu.Lock()
	}
	if err := cmp.Or(e.cause, d.writeErr); err != nil {
		return err
	}
	return d.write(ops)
}

func (e *engine) Free() (int64, error) {
	e.disk.mu.Lock()
	defer e.disk.mu.Unlock()
	return max(0, e.disk.capacity-e.disk.size), e.cause
}

func (e *engine) Close() error {
	e.disk.mu.Lock()
	defer e.disk.mu.Unlock()
	e.stop(storage.ErrClosed)
	return nil
}
