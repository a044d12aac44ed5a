package vnode

import (
	"cmp"
	"slices"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/storage"
)

// A logEdit is a row of data that is to be written together with its row in a log.
type logEdit struct {
	log *changeLog
	row row
	// logged is its row in the log, which has yet to get its Seq.
	logged logRow
	// moved is the Seq that the key's row has had so far, if it now gets another.
	moved wire.Seq
}

// relog brings next's row in the bucket's log up to date. It reports
// whether it has taken over the writing of next, which then waits for a Seq.
func (c *change) relog(old row, next *row) bool {
	next.Seq = 0
	if next.section != wire.Objects {
		return false
	}
	l := c.v.logs.of(next.key.Scope())
	if l == nil {
		return false
	}
	had, same := l.has(old.record), old.Object.Equal(next.Object)
	var moved wire.Seq
	if had && (!same || next.Object.Absent()) {
		moved = old.Seq
		c.batch.Dequeue(l.rowKey(moved, old.key.Name))
	}
	if next.Object.Absent() || next.Object.Generation < c.v.generation(next.key) {
		c.v.logs.mu.Lock()
		defer c.v.logs.mu.Unlock()
		l.outdate(moved, nil)
		return false
	}
	if had && same {
		next.Seq = old.Seq
		return false
	}
	// A first copy may be an old one that has moved here. Its clock says so, which lets readers pass over it.
	at := next.Object.Clock.Latest()
	if !same && !old.Object.Absent() {
		at = max(at, c.v.cfg.Clock.Now())
	}
	logged := logRow{wire.Change{Name: next.key.Name, Version: next.Object.Digest(), Size: next.Object.Size()}, at, next.Object.Deleted()}
	c.logEdits = append(c.logEdits, logEdit{l, *next, logged, moved})
	return true
}

// submitLogged queues the change's batch, with the rows that relog has taken over.
func (c *change) submitLogged() (*storage.Commit, error) {
	if len(c.logEdits) == 0 {
		return c.v.submit(&c.batch)
	}
	logs := &c.v.logs
	logs.mu.Lock()
	defer logs.mu.Unlock()
	// A Seq drawn now would pass for a row in the log that has taken the place of the edit's. That one's filling is yet to come.
	c.logEdits = slices.DeleteFunc(c.logEdits, func(e logEdit) bool {
		closed := logs.of(e.row.key.Scope()) != e.log
		if closed {
			c.write(e.row)
		}
		return closed
	})
	last := logs.last
	for i := range c.logEdits {
		e := &c.logEdits[i]
		last++
		e.row.Seq, e.logged.Seq = last, last
		codec.WithEncoding(&e.logged, 0, func(value []byte) { c.batch.Enqueue(e.log.rowKey(last, e.logged.Name), value) })
		c.write(e.row)
	}
	commit, err := c.v.submitInSequence(&c.batch, last)
	if err != nil {
		return nil, err
	}
	for _, e := range c.logEdits {
		e.log.outdate(e.moved, commit)
		e.log.append(e.logged, commit)
	}
	return commit, nil
}

// unlog deletes the rows of a leaf's keys whose records are lost, and with them the knowledge
// of those rows. Each would go on telling of an old version. All earlier batches must be durable.
func (c *change) unlog(id leafID) (err error) {
	if id.section != wire.Objects {
		return nil
	}
	for bucket, l := range c.v.logs.all() {
		c.v.logs.mu.Lock()
		l.forgetRecent()
		c.v.logs.mu.Unlock()
		state, prefix := c.v.cfg.State(), logPrefix(l.id)
		err = cmp.Or(err, c.v.cfg.DB.Scan(prefix, nil, func(stored storage.Row) bool {
			listed, ok := parseLogRow(stored)
			r := objectRow(object.Key{Type: bucket.Type, Bucket: bucket.Bucket, Name: listed.Name})
			if ok && r.leaf() == id && state.Locate(r.key.Hash()) == c.v.partition {
				if r, _ = c.v.fetch(r, c.v.cfg.DB.GetUpTo); r.Seq != listed.Seq {
					c.batch.Delete(stored.Key)
				}
			}
			return true
		}))
	}
	return err
}
