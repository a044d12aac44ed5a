package badgerdb

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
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
	// One table is checked after every patrolTicks.
	patrolTicks = 20

	// A pass is due when garbage is both this many bytes and this share of the
	// store. An idle or nearly full store counts small rows too; otherwise
	// ordinary compaction takes care of those.
	busyGarbageBytes = 32 << 20
	idleGarbageBytes = 4 << 20
	garbageShare     = 0.25
	// discardShare is how much of a value log must be dead to rewrite it.
	discardShare = 0.25

	// Flattening rewrites every table, so larger trees are left to ordinary compaction.
	busyFlattenBytes = 256 << 20
	idleFlattenBytes = 2 << 30
	// The store is no longer idle once it has been given so much during a pass.
	resumedBytes = 8 << 20

	fillerRows    = 128 // in one transaction, so that real writes wait little
	fillerBytes   = fillerRows * kv.LargeRecordBytes
	flushPoll     = 10 * time.Millisecond
	maxFlushPolls = 500
)

var errInterrupted = errors.New("the flattening was interrupted")

func (s *Store) reclaimLoop() {
	ticker := time.NewTicker(reclaimTick)
	defer ticker.Stop()
	quiet := 0
	for n := 1; ; n++ {
		select {
		case <-ticker.C:
		case <-s.closing:
			return
		case <-s.failure.Done():
			return
		}
		if n%patrolTicks == 0 {
			s.guard.patrol()
		}
		quiet++
		if s.garbage.written.Swap(0) >= quietBytes {
			quiet = 0
		}
		idle := quiet >= quietTicks
		if idle && quiet%quietTicks != 0 {
			continue // little has changed, and a look may list every file
		}
		err := shielded(func() error { return s.reclaim(idle) })
		if err != nil && !errors.Is(err, kv.ErrClosed) && !disk.OutOfDescriptors(err) {
			s.fail(err)
		}
	}
}

func (s *Store) reclaim(idle bool) error {
	free, err := disk.Free(s.dir)
	if err != nil {
		return err
	}
	dead, least, flattenLimit := s.garbage.large.Load(), int64(busyGarbageBytes), int64(busyFlattenBytes)
	if idle || free < disk.NearlyFullBytes {
		dead, least, flattenLimit = dead+s.garbage.small.Load(), idleGarbageBytes, idleFlattenBytes
	}
	if dead >= least {
		use := s.usage()
		due := free < disk.NearlyFullBytes || float64(dead) >= garbageShare*float64(use.tables+use.logs)
		if due && free >= disk.ReserveBytes-minMemtableBytes/2 {
			s.needsSpace.Store(!idle || free < disk.NearlyFullBytes)
			defer s.needsSpace.Store(false)
			if err := s.exposeGarbage(use.tables <= flattenLimit); err != nil && !errors.Is(err, errInterrupted) {
				return err
			}
		}
	}
	return s.collect()
}

// exposeGarbage brings Badger to count the dead values in every value log.
func (s *Store) exposeGarbage(flatten bool) error {
	opt := s.db.Opts()
	// The estimate falls only at the end, so that a restart repeats a pass that it cuts short.
	large, small := s.garbage.large.Load(), s.garbage.small.Load()
	if large > 0 {
		if err := s.buryRevived(); err != nil {
			return err
		}
		for range opt.ValueLogMaxEntries/fillerRows + 1 {
			if err := s.commit(fillerBytes, nil, filler(kv.LargeRecordBytes)); err != nil {
				return err
			}
		}
	}
	// Flatten leaves a tree alone that is only a few tables in level 0.
	for range opt.NumLevelZeroTables + 1 {
		if err := s.flush(); err != nil {
			return err
		}
		if slices.ContainsFunc(s.db.Tables(), func(t badger.TableInfo) bool { return t.Level > 0 }) {
			break
		}
	}
	if flatten {
		if err := kv.Recovering(func() error { return s.db.Flatten(1) }); err != nil {
			return err
		}
	}
	s.garbage.large.Add(-large)
	s.garbage.small.Add(-small)
	return s.commit(0, nil, func(*badger.Txn) error { return nil })
}

// mustStopFlattening is asked before each of its compactions. It ends only when level 0 is
// empty, so under steady writes it would rewrite the tree again and again.
func (s *Store) mustStopFlattening() bool {
	return kv.IsClosed(s.closing) || !s.needsSpace.Load() && s.garbage.written.Load() >= resumedBytes
}

// flush fills the memtable, and gives Badger time to make a table of it.
func (s *Store) flush() error {
	fill := filler(kv.LargeRecordBytes - 1)
	if err := s.commit(fillerBytes, nil, fill); err != nil {
		return err
	}
	version := s.Version()
	flushed := func() bool {
		return slices.ContainsFunc(s.db.Tables(), func(t badger.TableInfo) bool { return t.MaxVersion >= version })
	}
	// The same rows under the same version use up the memtable, yet replace each
	// other. So the table is small, which matters as it may stay in level 0.
	for filled := int64(0); filled <= s.db.Opts().MemTableSize && !flushed(); filled += fillerBytes {
		s.turn <- struct{}{}
		err := s.transact(version, fillerBytes, fill)
		<-s.turn
		if err != nil {
			return err
		}
	}
	for n := 0; n < maxFlushPolls && s.Err() == nil && !flushed(); n++ {
		time.Sleep(flushPoll)
	}
	return s.Err()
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
func (s *Store) collect() error {
	for s.Err() == nil {
		free, err := disk.Free(s.dir)
		if err != nil {
			return err
		}
		share := discardShare
		if room := free - disk.MinFreeBytes - maxMemtableBytes; room <= 0 {
			return nil
		} else if room < 2*valueLogBytes {
			share = max(share, 1-float64(room)/float64(max(1, s.usage().largestLog)))
		}
		if err := s.db.RunValueLogGC(share); errors.Is(err, badger.ErrNoRewrite) {
			return nil
		} else if err != nil {
			// Failed writes arrive through the logger. The rest is worth no
			// more than a retry, such as a log that an open scan still holds.
			s.log.Debug("value-log collection stopped", "cause", err)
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
func (s *Store) usage() usage {
	var use usage
	files, _ := listFiles(s.dir)
	for _, id := range files.ids[tableFiles] {
		use.tables += files.size(tableFiles.name(id))
	}
	for _, id := range files.ids[valueLogs] {
		if size := files.size(valueLogs.name(id)); size < 2*valueLogBytes {
			use.logs += size
			use.largestLog = max(use.largestLog, size)
		}
	}
	return use
}
