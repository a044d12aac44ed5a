package badgerdb

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/storage/internal/disk"
	"github.com/kvd/kvd/storage/internal/kv"
)

const (
	// tableBytes is the most that a compaction writes between two of its messages.
	tableBytes = 8 << 20
	// tableHeadStart lets a compaction create its last table before the probe.
	tableHeadStart = 10 * time.Millisecond
	// A table takes about workPerRead times as long to make as its rows took to read.
	workPerRead = 3
	// collectionHeadStart is how long commits wait when Badger begins to collect a value log.
	collectionHeadStart = 20 * time.Millisecond
)

// badgerLog is the only view of Badger's own goroutines, and the only hold on
// them: they report some failures nowhere else, and would answer others by
// losing data or ending the process. It knows their messages by format string.
type badgerLog struct {
	store      *Store
	noMemtable atomic.Bool
	unread     atomic.Uint32 // the value log in which a read last failed
}

func (l *badgerLog) Errorf(format string, args ...any) {
	switch {
	case hasAnyPrefix(format, "Unable to read: ", "Invalid read: "):
		// The reader looks again, and reports real damage.
		l.unread.Store(0)
	case hasAnyPrefix(format, "Key: "):
		// One follows for each version of the row, the newest first, and ends in its value's place.
		var log uint32
		if _, err := fmt.Sscanf(fmt.Sprint(args[len(args)-1]), "{%d", &log); err == nil {
			l.unread.CompareAndSwap(0, log)
		}
	case hasAnyPrefix(format, "Got error: "):
		l.noMemtable.Store(true)
		fallthrough
	case hasAnyPrefix(format, "Error while curlf sync", "error flushing memtable", "writeRequests: ", "while deleting file"):
		l.store.fail(fmt.Errorf("badger: %s", sprintf(format, args)))
	default:
		l.store.log.Error("badger reported an error", "detail", sprintf(format, args))
	}
}

// unreadLog explains a large value that has just been read as empty.
func (l *badgerLog) unreadLog() error {
	return kv.Damaged(valueLogs.name(uint64(l.unread.Load())), "is damaged or missing")
}

func (l *badgerLog) Warningf(format string, args ...any) {
	switch {
	case hasAnyPrefix(format, "[Compactor: "):
		// It dumps the compaction's whole state; the next message has the cause.
	case hasAnyPrefix(format, "While running doCompact"):
		l.store.fail(fmt.Errorf("badger: %s", sprintf(format, args)))
	default:
		l.store.log.Warn("badger reported a problem", "detail", sprintf(format, args))
	}
}

func (l *badgerLog) Infof(format string, args ...any) {
	// Both come on the store's own goroutine, inside its call for a flattening or a collection.
	// Only a panic, which the caller recovers from, keeps Badger from going on.
	switch {
	case strings.HasPrefix(format, "Attempting to compact with"):
		if l.store.mustStopFlattening() {
			panic(errInterrupted)
		}
	case strings.HasPrefix(format, "Rewriting fid: "):
		if err := l.store.beforeCollecting(uint64(args[0].(uint32))); err != nil {
			panic(err)
		}
		// Badger's next step reads its latest version without the lock that a commit writes it
		// under, and no message follows. Either value would do, but it is a data race.
		l.store.turn <- struct{}{}
		time.AfterFunc(collectionHeadStart, func() { <-l.store.turn })
	}
}

func (l *badgerLog) Debugf(format string, args ...any) {
	dir := l.store.dir
	switch {
	case strings.HasPrefix(format, "writeRequests called"):
		// A write that follows a failure to create the memtable calls log.Fatal.
		// Garbage collection writes too, so the check in commit is not enough.
		if l.noMemtable.Load() {
			select {}
		}
	case strings.HasPrefix(format, "[%d] LOG Compact. Added"):
		// A compaction has read the rows for one table, and ends the message with how long that took.
		tree := l.awaitGuard().tree
		tree.keepLevelZeroApart()
		// Its previous table is being created now, and what fails that may pass during the rest.
		l.haltOn(disk.Probe(dir, false))
		l.store.pacer.rest(workPerRead * args[len(args)-1].(time.Duration))
		tree.buffers.shrink()
		l.haltOn(disk.CheckFree(dir, tableBytes))
		l.haltOn(disk.Probe(dir, false))
	case strings.HasPrefix(format, "Discard stats"):
		// A compaction ignores a failure to read a block or to create a table, and goes
		// on to delete its inputs. This is the last message of each of its goroutines.
		guard := l.awaitGuard()
		earlier := guard.inputChecks.Load()
		time.Sleep(tableHeadStart)
		l.haltOn(disk.Probe(dir, false))
		// The wait lets them share one check.
		l.store.pacer.awaitLull()
		l.haltOn(guard.checkCompacting(earlier, l.store.pacer.rest))
		l.haltOn(disk.Probe(dir, false))
	}
}

// awaitGuard never returns if Open fails.
func (l *badgerLog) awaitGuard() *guard {
	<-l.store.opened
	if l.store.guard == nil {
		select {}
	}
	return l.store.guard
}

// haltOn fails the engine and stops the calling goroutine for good, which
// leaves the files as a crash would.
func (l *badgerLog) haltOn(err error) {
	if err != nil {
		l.store.fail(fmt.Errorf("cannot compact: %w", err))
		l.store.halt()
		select {}
	}
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(s, p) })
}

func sprintf(format string, args []any) string {
	return strings.TrimSpace(fmt.Sprintf(format, args...))
}
