package vnode

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"iter"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// litterBatch is how many rows of a closed log are deleted at once, unless their keys reach indexBatchBytes.
const litterBatch = 1000

func (logs *changeLogs) all() iter.Seq2[ring.Scope, *changeLog] {
	return func(yield func(ring.Scope, *changeLog) bool) {
		for bucket, l := range logs.byBucket.Range {
			if !yield(bucket.(ring.Scope), l.(*changeLog)) {
				return
			}
		}
	}
}

// LogsDue signals that TendLogs has work, although the cluster state has not changed.
func (h *Host) LogsDue() <-chan struct{} { return h.logs.due }

// TendLogs opens a log for each of the buckets if its feed is on. It then fills the
// logs that are new, and deletes those that are no longer needed.
func (h *Host) TendLogs(ctx context.Context, buckets []ring.Scope) (err error) {
	for _, bucket := range buckets {
		if feed := h.cfg.State().Feed(bucket); feed.On && bucket.Bucket != "" {
			if _, err := h.openLog(bucket, feed.Since); err != nil {
				return err
			}
		}
	}
	for bucket, l := range h.logs.all() {
		switch feed := h.cfg.State().Feed(bucket); {
		case !feed.On:
			err = errors.Join(err, h.closeLog(bucket, l))
		case feed.Since > l.since:
			_, failure := h.openLog(bucket, feed.Since)
			err = errors.Join(err, failure)
		case !l.filled.Load():
			err = errors.Join(err, h.fillLog(ctx, bucket, l))
		}
	}
	if h.logs.littered.Swap(false) {
		if failure := h.deleteLitter(ctx); failure != nil {
			h.logs.littered.Store(true)
			return failure
		}
	}
	return err
}

// RestLogs frees the memory of the logs that nobody has read since the last call. It closes those that
// are empty and that only a reader has opened, as readers may ask for any number of a type's buckets.
func (h *Host) RestLogs() (err error) {
	for bucket, l := range h.logs.all() {
		h.logs.mu.Lock()
		idle := !l.wasRead
		if l.wasRead = false; idle {
			l.forgetRecent()
		}
		h.logs.mu.Unlock()
		if _, named := h.cfg.State().Props(bucket); !idle || named {
			continue
		}
		empty := true
		failure := h.cfg.DB.Scan(logPrefix(l.id), nil, func(storage.Row) bool {
			empty = false
			return false
		})
		if failure == nil && empty {
			failure = h.closeLog(bucket, l)
		}
		err = cmp.Or(err, failure)
	}
	return err
}

// openLog returns a bucket's log for the feed that began in an epoch, or for a later one.
func (h *Host) openLog(bucket ring.Scope, since ring.Epoch) (*changeLog, error) {
	h.logs.mu.Lock()
	defer h.logs.mu.Unlock()
	if l := h.logs.of(bucket); l != nil && l.since >= since {
		return l, nil
	}
	head := logHead{ID: h.logs.last + 1, Since: since}
	var b storage.Batch
	b.Set(logHeadKey(bucket), codec.Append(nil, head))
	if _, err := h.submitInSequence(&b, head.ID); err != nil {
		return nil, err
	}
	defer h.logs.due.Notify()
	return h.logs.add(bucket, head), nil
}

// closeLog deletes the head first. A change that finds no log is therefore durable only once the log is gone.
func (h *Host) closeLog(bucket ring.Scope, l *changeLog) error {
	h.logs.mu.Lock()
	defer h.logs.mu.Unlock()
	if h.logs.of(bucket) != l {
		return nil
	}
	var b storage.Batch
	b.Delete(logHeadKey(bucket))
	if _, err := h.submit(&b); err != nil {
		return err
	}
	h.logs.byBucket.Delete(bucket)
	l.committed.Notify()
	h.logs.count.Add(-1)
	h.logs.littered.Store(true)
	return nil
}

// settleChanges returns once every change that has begun is durable.
func (h *Host) settleChanges(ctx context.Context) error {
	for _, v := range h.all() {
		if err := v.lock.Barrier(ctx); err != nil {
			return err
		}
	}
	return h.sync(ctx)
}

// fillLog gives a row to each key that has not changed since the log was opened.
func (h *Host) fillLog(ctx context.Context, bucket ring.Scope, l *changeLog) error {
	if err := h.settleChanges(ctx); err != nil {
		return err
	}
	names := prefixOf(bucket)
	for _, v := range h.all() {
		for _, id := range v.tree.find(func(id leafID, _ summary) bool { return id.section == wire.Objects }) {
			if err := v.fillLog(ctx, id, names, l); err != nil {
				return err
			}
		}
	}
	if err := h.sync(ctx); err != nil {
		return err
	}
	h.logs.mu.Lock()
	defer h.logs.mu.Unlock()
	if h.logs.of(bucket) != l {
		return nil
	}
	var b storage.Batch
	b.Set(logHeadKey(bucket), codec.Append(nil, logHead{ID: l.id, Since: l.since, Filled: true}))
	_, err := h.submit(&b)
	l.filled.Store(err == nil)
	return err
}

func (v *vnode) fillLog(ctx context.Context, id leafID, names []byte, l *changeLog) error {
	var failure error
	err := v.cfg.DB.Scan(append(id.prefix(dataPrefix, v.partition), names...), nil, func(stored storage.Row) bool {
		found, ok := parseStored(stored)
		if !ok {
			failure = v.verify(ctx, id)
		} else if !l.has(found.record) && found.Object.Generation >= v.generation(found.key) {
			failure = v.retryWhileBusy(ctx, func() error {
				r, err := v.latest(ctx, found.with(record{}))
				if err != nil || r.Object.Absent() || l.has(r.record) {
					return err
				}
				if err := v.checkSpace(); err != nil {
					return err
				}
				c := v.change()
				c.batch.Bulk = true
				c.put(r, r.record)
				_, err = c.submit()
				return err
			})
		}
		return failure == nil && ctx.Err() == nil
	})
	return errors.Join(err, failure, ctx.Err())
}

// deleteLitter deletes the rows of logs that have been closed or replaced.
func (h *Host) deleteLitter(ctx context.Context) error {
	h.logs.mu.Lock()
	last, open := h.logs.last, map[wire.Seq]bool{}
	for _, l := range h.logs.all() {
		open[l.id] = true
	}
	h.logs.mu.Unlock()
	if err := h.settleChanges(ctx); err != nil {
		return err
	}
	for from := logPrefix(0); from != nil; {
		start, size, b := from, 0, storage.Batch{Bulk: true}
		from = nil
		err := h.cfg.DB.Scan([]byte{logRowPrefix}, start, func(stored storage.Row) bool {
			if len(stored.Key) < logRowKeySize {
				return true
			}
			switch id := wire.Seq(binary.BigEndian.Uint64(stored.Key[1:])); {
			case id > last:
			case open[id]:
				from = logPrefix(id + 1)
			case b.Len() == litterBatch || size >= indexBatchBytes:
				from = stored.Key
			default:
				b.Delete(stored.Key)
				size += len(stored.Key)
				return true
			}
			return false
		})
		if err = errors.Join(err, h.cfg.DB.Write(ctx, &b)); err != nil {
			return err
		}
	}
	return nil
}
