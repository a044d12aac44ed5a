package vnode

import (
	"context"
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

const (
	// changesBytes is the size at which an answer ends, if each row is counted with changeOverhead.
	changesBytes   = 96 << 10
	changeOverhead = 24
	// maxPassedOver bounds the rows that one answer leaves out, and so its time.
	maxPassedOver = 16 << 10
)

// Changes answers with the durable rows of a bucket's log that a reader has yet to see.
// If there is none, it may wait for a commit, or until ctx ends.
func (h *Host) Changes(ctx context.Context, m *wire.GetChanges) (*wire.Changes, error) {
	l, err := h.logFor(m)
	if err != nil {
		return nil, err
	}
	var waiting context.Context
	page := logPage{ask: m, after: h.logs.runs.resume(m.After)}
	for {
		committed := l.committed.Next()
		if err := h.readLog(ctx, l, &page); err != nil {
			return nil, err
		}
		if m.Wait <= 0 || len(page.rows) > 0 || page.cut || h.logs.of(m.Bucket) != l {
			break
		}
		if waiting == nil {
			var stop context.CancelFunc
			waiting, stop = context.WithTimeout(ctx, m.Wait)
			defer stop()
		}
		select {
		case <-committed:
			continue
		case <-waiting.Done():
		}
		break
	}
	reply := &wire.Changes{Rows: page.rows, Through: h.logs.runs.place(page.after), End: page.end, Waited: waiting != nil, Rewound: h.Rewound(m.After)}
	// Checked last, so that nothing which has been lost, dropped or forgotten meanwhile is taken for no change.
	reply.CannotTell = h.doubtfulPartitions()
	if h.logs.of(m.Bucket) != l {
		return nil, wire.Refuse(wire.Stale, "the bucket's log has been closed")
	}
	state := h.cfg.State()
	reply.Through.Epoch = state.Epoch()
	_, err = checkReader(state, m)
	return reply, err
}

func (h *Host) doubtfulPartitions() (partitions []ring.Partition) {
	state, harmed := h.cfg.State(), h.harmed.Load()
	for p := range ring.Partition(state.Partitions()) {
		if (harmed || h.cfg.Behind(p) != nil) && state.Placement(p).Has(h.cfg.Self) && h.vnode(p).doubtful() {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// checkReader refuses a request that the sender would not have made if it had the state.
func checkReader(state *ring.State, m *wire.GetChanges) (ring.Feed, error) {
	feed := state.Feed(m.Bucket)
	switch {
	case m.Epoch < state.Layout():
		return feed, wire.Refuse(wire.Stale, "the members changed in epoch %d", state.Layout())
	case !feed.Continues(m.Epoch, int64(m.Complete)):
		return feed, wire.Refuse(wire.Stale, "the feed has changed by epoch %d", state.Epoch())
	}
	return feed, nil
}

// logFor opens the log if need be, as for a bucket that has its feed from its type.
func (h *Host) logFor(m *wire.GetChanges) (*changeLog, error) {
	feed, err := checkReader(h.cfg.State(), m)
	if err != nil {
		return nil, err
	}
	return h.openLog(m.Bucket, feed.Since)
}

// A logPage is an answer in the making.
type logPage struct {
	ask   *wire.GetChanges
	after wire.Seq

	rows              []wire.Change
	bytes, passedOver int
	// cut says that the log has more rows than the page had room for.
	cut bool
	// end is as in wire.Changes.
	end wire.Seq
}

// take is shown each next row, and reports whether it had room for it.
func (p *logPage) take(r logRow) bool {
	m := p.ask
	p.cut = len(p.rows) >= min(m.Limit, wire.MaxChanges) || p.bytes >= changesBytes || p.passedOver >= maxPassedOver
	switch {
	case p.cut:
		return false
	case r.Time < m.Complete && (m.Whole || r.Deleted), !strings.HasPrefix(r.Name, m.Prefix):
		p.passedOver++
	default:
		p.rows, p.bytes = append(p.rows, r.Change), p.bytes+changeOverhead+len(r.Name)
	}
	p.after = r.Seq
	return true
}

// readLog fills a page that has no rows yet.
func (h *Host) readLog(ctx context.Context, l *changeLog, p *logPage) error {
	p.passedOver = 0
	filled := l.filled.Load()
	last, done, err := h.readRecent(l, p)
	if err == nil && !done {
		err = h.readStored(ctx, l, p, last)
	}
	switch {
	case !filled:
	case p.cut:
		p.end = max(last, p.after+1)
	default:
		p.end = p.after
	}
	return err
}

// readStored fills the page from the disk. It takes the last Seq that has been drawn.
func (h *Host) readStored(ctx context.Context, l *changeLog, p *logPage, last wire.Seq) (err error) {
	if err := h.sync(ctx); err != nil {
		return err
	}
	if p.ask.Limit > 0 {
		err = h.cfg.DB.Scan(logPrefix(l.id), l.rowKey(p.after+1, ""), func(stored storage.Row) bool {
			r, ok := parseLogRow(stored)
			return !ok || p.take(r)
		})
	}
	if !p.cut {
		p.after = max(p.after, last)
	}
	return err
}

// readRecent fills the page from memory, if the rows that it lacks are there. It also returns the last Seq that has been drawn.
func (h *Host) readRecent(l *changeLog, p *logPage) (last wire.Seq, done bool, err error) {
	h.logs.mu.Lock()
	defer h.logs.mu.Unlock()
	if !h.logs.runSaved {
		if _, err := h.submitInSequence(&storage.Batch{}, h.logs.last); err != nil {
			return 0, false, err
		}
	}
	l.wasRead = true
	if l.recentFrom == 0 {
		l.recentFrom = h.logs.last
	}
	if p.after < l.recentFrom || p.ask.Limit == 0 {
		return h.logs.last, false, nil
	}
	start, _ := l.find(p.after + 1)
	p.rows = slices.Grow(p.rows, min(len(l.recent)-start, p.ask.Limit))
	for _, r := range l.recent[start:] {
		if !durable(r.commit) {
			break
		}
		if r.movedBy != nil && durable(r.movedBy) {
			p.after = r.Seq
		} else if !p.take(r.logRow) {
			break
		}
	}
	return h.logs.last, true, nil
}

func durable(commit *storage.Commit) bool { return commit.Wait(tasks.Impatient) == nil }
