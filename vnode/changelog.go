package vnode

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
	"github.com/kvd/kvd/vclock"
)

// A node keeps a change log for each bucket whose feed is on. It has one row for each key, which
// moves to the log's end in the same batch as any change of the key's object.

const (
	// maxRecentBytes bounds a log's recent rows in memory, each counted with recentOverhead.
	maxRecentBytes = 512 << 10
	recentOverhead = 64
)

// changeLogs holds a node's logs, and the sequence that they share.
type changeLogs struct {
	// count spares a node without feeds the lookup.
	count    atomic.Int64
	byBucket sync.Map // ring.Scope to *changeLog
	// due wakes the job that fills and deletes logs, and littered says that some rows may be in no log.
	due      tasks.Signal
	littered atomic.Bool

	// regained is the last Seq from before noteRegained.
	regained atomic.Uint64

	// mu is held from drawing a Seq until its batch is submitted. So what is durable has no gaps.
	mu   sync.Mutex
	last wire.Seq
	runs runs
	// runSaved says that a batch has recorded the present run.
	runSaved bool
}

// A logHead is the stored record of a log.
type logHead struct {
	// ID is a Seq before those of all the log's rows, and after those of the bucket's earlier logs.
	ID wire.Seq
	// Since is that of the feed for which the log is kept.
	Since ring.Epoch
	// Filled says that the keys from before the log have their rows.
	Filled bool
}

// A changeLog is the log of one bucket.
type changeLog struct {
	id        wire.Seq
	since     ring.Epoch
	filled    atomic.Bool
	committed tasks.Broadcast

	// The rest needs changeLogs.mu. While the log is being read, recent has all the rows
	// that were submitted after recentFrom. At other times recentFrom is 0.
	recent      []recentRow
	recentFrom  wire.Seq
	recentBytes int
	wasRead     bool
	// notifying is the last commit that has been told to notify committed.
	notifying *storage.Commit
}

type recentRow struct {
	logRow
	// commit wrote the row, and movedBy, unless it is nil, has moved it to the end.
	commit, movedBy *storage.Commit
}

// A logRow says that a key's object has changed.
type logRow struct {
	wire.Change
	// Time is no earlier than that at which the change was first made, on any node.
	Time    vclock.Time
	Deleted bool
}

// Code implements codec.Coded, for the fields that the row's key lacks.
func (r *logRow) Code(c *codec.Coder) {
	c.Struct(4, func() {
		codec.Int(c, &r.Time)
		codec.Int(c, &r.Version)
		codec.Int(c, &r.Size)
		c.Bool(&r.Deleted)
	})
}

func logHeadKey(bucket ring.Scope) []byte {
	return append([]byte{logHeadPrefix}, prefixOf(bucket)...)
}

// logRowKeySize is the length of a row's key without the name.
const logRowKeySize = 1 + 8 + 8

func logPrefix(id wire.Seq) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 64), logRowPrefix), uint64(id))
}

func (l *changeLog) rowKey(seq wire.Seq, name string) []byte {
	return append(binary.BigEndian.AppendUint64(logPrefix(l.id), uint64(seq)), name...)
}

// parseLogRow takes a corrupt row for a recent change to an unknown version, which a read must look into.
func parseLogRow(stored storage.Row) (r logRow, ok bool) {
	if len(stored.Key) <= logRowKeySize {
		return r, false
	}
	if stored.Corrupt || codec.Decode(stored.Value, &r) != nil {
		r = logRow{Time: 1<<63 - 1}
	}
	r.Seq, r.Name = wire.Seq(binary.BigEndian.Uint64(stored.Key[logRowKeySize-8:])), string(stored.Key[logRowKeySize:])
	return r, true
}

func (h *Host) loadLogs() error {
	runs, last, err := h.beginRun()
	if err != nil {
		return err
	}
	regained, err := meta.Load[uint64](h.cfg.DB, meta.Regained)
	if err != nil {
		return err
	}
	logs := &h.logs
	logs.regained.Store(regained)
	logs.due, logs.runs, logs.last = tasks.NewSignal(), runs, last
	logs.littered.Store(len(runs.earlier) > 0)
	return h.cfg.DB.Scan([]byte{logHeadPrefix}, nil, func(stored storage.Row) bool {
		// A log whose head is lost is made anew.
		var head logHead
		if key, err := object.SplitKey(stored.Key[1:]); err == nil && !stored.Corrupt && codec.Decode(stored.Value, &head) == nil {
			logs.add(key.Scope(), head)
		}
		return true
	})
}

func (logs *changeLogs) add(bucket ring.Scope, head logHead) *changeLog {
	l := &changeLog{id: head.ID, since: head.Since}
	l.filled.Store(head.Filled)
	if old, replaced := logs.byBucket.Swap(bucket, l); replaced {
		old.(*changeLog).committed.Notify()
		logs.littered.Store(true)
	} else {
		logs.count.Add(1)
	}
	return l
}

// of returns nil if the bucket has no log.
func (logs *changeLogs) of(bucket ring.Scope) *changeLog {
	if logs.count.Load() == 0 {
		return nil
	}
	found, _ := logs.byBucket.Load(bucket)
	l, _ := found.(*changeLog)
	return l
}

// has reports whether the record has a row in this log, which may be nil.
func (l *changeLog) has(r record) bool { return l != nil && r.Seq > l.id }

// placeOf returns that of an object's row in its bucket's log, or nil if it has none that proves what a reader was given.
func (h *Host) placeOf(r row) *wire.Place {
	if uint64(r.Seq) <= h.logs.regained.Load() || !h.logs.of(r.key.Scope()).has(r.record) {
		return nil
	}
	return new(h.logs.runs.place(r.Seq))
}

// noteRegained is for a partition that comes back before its rows have been dropped.
// A reader may have passed those while the node was no owner, and so without reading its copies.
func (h *Host) noteRegained() error {
	h.logs.mu.Lock()
	defer h.logs.mu.Unlock()
	var b storage.Batch
	meta.Set(&b, meta.Regained, uint64(h.logs.last))
	h.logs.regained.Store(uint64(h.logs.last))
	_, err := h.submitInSequence(&b, h.logs.last)
	return err
}

// find returns where a row is among the recent ones, or would be. No two share a Seq, which leaves
// few places to search, and only one unless other logs have had rows meanwhile.
func (l *changeLog) find(seq wire.Seq) (int, bool) {
	if len(l.recent) == 0 || seq < l.recent[0].Seq {
		return 0, false
	}
	end := len(l.recent) - 1
	if seq > l.recent[end].Seq {
		return len(l.recent), false
	}
	mostBefore, mostAfter := int(seq-l.recent[0].Seq), int(l.recent[end].Seq-seq)
	from, to := max(0, end-mostAfter), min(end, mostBefore)
	at, found := slices.BinarySearchFunc(l.recent[from:to+1], seq, func(r recentRow, seq wire.Seq) int { return cmp.Compare(r.Seq, seq) })
	return from + at, found
}

// outdate keeps a recent row from vouching for its version, as reads see the next before the log tells of it.
// The commit is nil if the key has no further row.
func (l *changeLog) outdate(seq wire.Seq, movedBy *storage.Commit) {
	if at, found := l.find(seq); found {
		l.recent[at].Version, l.recent[at].movedBy = 0, movedBy
	}
}

func (l *changeLog) append(r logRow, commit *storage.Commit) {
	l.notifyAfter(commit)
	if l.recentFrom == 0 {
		return
	}
	l.recent, l.recentBytes = append(l.recent, recentRow{logRow: r, commit: commit}), l.recentBytes+recentOverhead+len(r.Name)
	for l.recentBytes > maxRecentBytes {
		oldest := l.recent[0]
		l.recent, l.recentFrom, l.recentBytes = l.recent[1:], oldest.Seq, l.recentBytes-recentOverhead-len(oldest.Name)
	}
}

func (l *changeLog) notifyAfter(commit *storage.Commit) {
	if commit != l.notifying {
		l.notifying = commit
		commit.Then(func(error) { l.committed.Notify() })
	}
}

func (l *changeLog) forgetRecent() { l.recent, l.recentFrom, l.recentBytes = nil, 0, 0 }
