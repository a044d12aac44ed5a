package storage

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// Badger learns that a value is dead only by compacting the table that points
// to it, makes a table only of a full memtable, and collects only full value
// logs. Large values and deletes hardly fill a memtable, so their space would
// never come back. A pass of reclaim fills both up, compacts, and collects.
const (
	reclaimTick = 250 * time.Millisecond
	// The store is idle after quietTicks in each of which less than quietBytes
	// were written. A node never stops writing its clock and its sweeps.
	quietTicks = 12
	quietBytes = 16 << 10

	// A pass is due when garbage is both this many bytes and this share of the
	// store. An idle or nearly full store counts small rows too; otherwise
	// ordinary compaction takes care of those.
	busyGarbageBytes = 32 << 20
	idleGarbageBytes = 4 << 20
	garbageShare     = 0.25
	// discardShare is how much of a value log must be dead to rewrite it.
	discardShare = 0.25

	// Flattening rewrites every table and cannot be stopped, so larger trees
	// are left to ordinary compaction.
	busyFlattenBytes = 256 << 20
	idleFlattenBytes = 2 << 30

	fillerRows    = 128 // in one transaction, so that real writes wait little
	fillerBytes   = fillerRows * largeRecordBytes
	opsPerSample  = 16
	flushPoll     = 10 * time.Millisecond
	maxFlushPolls = 500
)

// garbage estimates the bytes replaced or deleted since the last pass.
type garbage struct {
	large, small atomic.Int64
	anyLarge     atomic.Bool  // the store may hold a large value
	written      atomic.Int64 // bytes since the last tick
}

// sample looks up what some of the ops replace, each standing for its neighbours.
// It looks at all if one of them alone may free much.
func (g *garbage) sample(txn *badger.Txn, ops []Op) {
	stride := opsPerSample
	if g.anyLarge.Load() {
		stride = 1
	} else if slices.ContainsFunc(ops, func(op Op) bool { return len(op.Value) >= largeRecordBytes }) {
		g.anyLarge.Store(true)
	}
	for run := range slices.Chunk(ops, stride) {
		item, err := txn.Get(rowKey(run[rand.IntN(len(run))].Key))
		if err != nil {
			continue
		}
		kind := &g.small
		if item.ValueSize() >= largeRecordBytes {
			kind = &g.large
		}
		kind.Add(item.EstimatedSize() * int64(len(run)))
	}
}

func (e *badgerEngine) reclaimLoop() {
	ticker := time.NewTicker(reclaimTick)
	defer ticker.Stop()
	quiet := 0
	for {
		select {
		case <-ticker.C:
		case <-e.closing:
			return
		case <-e.failure.Done():
			return
		}
		if quiet++; e.garbage.written.Swap(0) >= quietBytes {
			quiet = 0
		}
		idle := quiet >= quietTicks
		if idle && quiet%quietTicks != 0 {
			continue // little has changed, and a look may list every file
		}
		err := shielded(func() error { return e.reclaim(idle) })
		if err != nil && !errors.Is(err, ErrClosed) {
			e.fail(err)
		}
	}
}

func (e *badgerEngine) reclaim(idle bool) error {
	free, err := freeBytes(e.dir)
	if err != nil {
		return err
	}
	dead, least, flattenLimit := e.garbage.large.Load(), int64(busyGarbageBytes), int64(busyFlattenBytes)
	if idle || free < nearlyFullBytes {
		dead, least, flattenLimit = dead+e.garbage.small.Load(), idleGarbageBytes, idleFlattenBytes
	}
	if dead >= least {
		use := e.usage()
		due := free < nearlyFullBytes || float64(dead) >= garbageShare*float64(use.tables+use.logs)
		if due && free >= reserveBytes-minMemtableBytes/2 {
			if err := e.exposeGarbage(use.tables <= flattenLimit); err != nil {
				return err
			}
		}
	}
	return e.collect()
}

// exposeGarbage brings Badger to count the dead values in every value log.
func (e *badgerEngine) exposeGarbage(flatten bool) error {
	opt := e.db.Opts()
	e.garbage.small.Store(0)
	if e.garbage.large.Swap(0) > 0 {
		if err := e.buryRevived(); err != nil {
			return err
		}
		for range opt.ValueLogMaxEntries/fillerRows + 1 {
			if err := e.commit(fillerBytes, nil, filler(largeRecordBytes)); err != nil {
				return err
			}
		}
	}
	// Flatten leaves a tree alone that is only a few tables in level 0.
	for range opt.NumLevelZeroTables + 1 {
		if err := e.flush(); err != nil {
			return err
		}
		if slices.ContainsFunc(e.db.Tables(), func(t badger.TableInfo) bool { return t.Level > 0 }) {
			break
		}
	}
	if !flatten {
		return nil
	}
	return e.db.Flatten(1)
}

// flush fills the memtable, and gives Badger time to make a table of it.
func (e *badgerEngine) flush() error {
	fill := filler(largeRecordBytes - 1)
	if err := e.commit(fillerBytes, nil, fill); err != nil {
		return err
	}
	version := e.db.MaxVersion()
	flushed := func() bool {
		return slices.ContainsFunc(e.db.Tables(), func(t badger.TableInfo) bool { return t.MaxVersion >= version })
	}
	// The same rows under the same version use up the memtable, yet replace each
	// other. So the table is small, which matters as it may stay in level 0.
	for filled := int64(0); filled <= e.db.Opts().MemTableSize && !flushed(); filled += fillerBytes {
		e.turn <- struct{}{}
		err := e.transact(version, fillerBytes, fill)
		<-e.turn
		if err != nil {
			return err
		}
	}
	for n := 0; n < maxFlushPolls && e.usable() == nil && !flushed(); n++ {
		time.Sleep(flushPoll)
	}
	return e.usable()
}

// filler writes rows that have already expired, so compaction drops them.
func filler(valueBytes int) func(*badger.Txn) error {
	value := make([]byte, valueBytes)
	return func(txn *badger.Txn) error {
		for i := range uint16(fillerRows) {
			entry := &badger.Entry{Key: binary.BigEndian.AppendUint16([]byte{fillerSpace}, i), Value: value, ExpiresAt: 1}
			if err := txn.SetEntry(entry); err != nil {
				return err
			}
		}
		return nil
	}
}

// collect rewrites the value logs that are dead enough, while there is room
// for what is still alive in them.
func (e *badgerEngine) collect() error {
	for e.usable() == nil {
		free, err := freeBytes(e.dir)
		if err != nil {
			return err
		}
		share := discardShare
		if room := free - minFreeBytes - maxMemtableBytes; room <= 0 {
			return nil
		} else if room < 2*valueLogBytes {
			share = max(share, 1-float64(room)/float64(max(1, e.usage().largestLog)))
		}
		if err := e.db.RunValueLogGC(share); errors.Is(err, badger.ErrNoRewrite) {
			return nil
		} else if err != nil {
			// Failed writes arrive through the logger. The rest is worth no
			// more than a retry, such as a log that an open scan still holds.
			e.log.Debug("value-log collection stopped", "cause", err)
			return nil
		}
	}
	return nil
}

type usage struct {
	tables, logs, largestLog int64
}

// usage leaves out the sparse value log that is being written, and files that
// go away while it looks.
func (e *badgerEngine) usage() usage {
	var use usage
	entries, _ := os.ReadDir(e.dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			continue
		}
		switch ext, size := filepath.Ext(info.Name()), info.Size(); {
		case ext == ".sst":
			use.tables += size
		case ext == ".vlog" && size < 2*valueLogBytes:
			use.logs += size
			use.largestLog = max(use.largestLog, size)
		}
	}
	return use
}
