package vnode

import (
	"bytes"
	"context"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// scanBytes is the size at which the answer to a Scan ends.
const scanBytes = 1 << 20

// Scan merges the durable index rows of all the partitions that the node holds.
func (h *Host) Scan(ctx context.Context, m *wire.Scan) (*wire.Scanned, error) {
	for {
		state := h.cfg.State()
		if reply, err := h.scanIn(ctx, state, m); err != nil || h.cfg.State().LastDrop() == state.LastDrop() {
			return reply, err
		}
	}
}

// scanIn takes the generations from a state. Its answer is void if a bucket has been dropped meanwhile.
func (h *Host) scanIn(ctx context.Context, state *ring.State, m *wire.Scan) (*wire.Scanned, error) {
	held, limit := state.Held(h.cfg.Self), min(max(m.Limit, 1), wire.MaxScanRows)
	readers := make([]*reader, len(held))
	for i, p := range held {
		v := h.vnode(p)
		// Keys spread evenly, so with twice its share a partition seldom needs a second seek.
		readers[i] = &reader{vnode: v, state: state, ask: m, left: m.Range, chunk: 2 + 2*limit/len(held), since: v.run.Load()}
		readers[i].damaged = v.tree.totals()[wire.Objects].Damaged > 0 || v.checkCaughtUp() != nil
	}
	// The trees may speak of a record that has been mended, but not durably yet.
	if err := h.sync(ctx); err != nil {
		return nil, err
	}
	reply, err := mergeReaders(readers, m.Range, m.Order, limit)
	for _, r := range readers {
		if r.damaged || r.run.Load() != r.since {
			reply.CannotTell = append(reply.CannotTell, r.partition)
		}
	}
	// Checked last, so that a copy that was dropped meanwhile is not taken for empty.
	if layout := h.cfg.State().Layout(); m.Epoch < layout {
		return nil, wire.Refuse(wire.Stale, "the members changed in epoch %d", layout)
	}
	return reply, err
}

func mergeReaders(readers []*reader, all index.Range, order index.Order, limit int) (*wire.Scanned, error) {
	reply := &wire.Scanned{Through: order.End(all)}
	var queue []*reader // by their next rows
	enqueue := func(r *reader) error {
		err := r.fill()
		if len(r.rows) > 0 {
			i, _ := slices.BinarySearchFunc(queue, r, func(a, b *reader) int { return order.Compare(a.rows[0].Position, b.rows[0].Position) })
			queue = slices.Insert(queue, i, r)
		}
		return err
	}
	for _, r := range readers {
		if err := enqueue(r); err != nil {
			return reply, err
		}
	}
	for size := 0; len(queue) > 0; limit-- {
		r := queue[0]
		next := r.rows[0]
		if limit == 0 || size >= scanBytes {
			reply.Through = order.Before(next.Position)
			break
		}
		if !next.expired {
			reply.Rows, size = append(reply.Rows, next.IndexRow), size+len(next.Position)
		}
		queue, r.rows = queue[1:], r.rows[1:]
		if err := enqueue(r); err != nil {
			return reply, err
		}
	}
	return reply, nil
}

// A reader takes one partition's rows of a range, a chunk at a time.
type reader struct {
	*vnode
	state *ring.State
	ask   *wire.Scan
	left  index.Range
	chunk int
	rows  []scannedRow

	since   *run
	damaged bool
	// bucket is how the positions of the last bucket that was looked up start, and present is its generation.
	bucket  []byte
	present ring.Generation
}

// An expired row is not sent, but counts as work, which bounds the time of one Scan. One also stands for all the dropped rows of a bucket.
type scannedRow struct {
	wire.IndexRow
	expired bool
}

func (r *reader) fill() error {
	if len(r.rows) > 0 || r.left.Empty() {
		return nil
	}
	order := r.ask.Order
	reached := order.End(r.left)
	err := r.scanIndex(r.left, order, func(stored storage.Row) bool {
		position, g := parseIndexKey(stored.Key)
		if present := r.generationAt(position); g != present {
			if g < present {
				start := position[:bucketSize(position)]
				r.rows, reached = append(r.rows, scannedRow{wire.IndexRow{Position: start}, true}), order.After(start)
			}
			return false
		}
		facts, err := index.ParseFacts(stored.Value)
		if err != nil || stored.Corrupt {
			facts = index.Facts{Mark: index.Unsure}
		}
		expired := facts.Expires.Passed(r.ask.At)
		r.rows = append(r.rows, scannedRow{wire.IndexRow{Position: position, Mark: facts.Mark}, expired})
		if r.ask.Firsts && !expired {
			if row, err := index.Parse(position); err == nil {
				reached = order.End(index.Bucket(row.Key))
				return false
			}
		}
		if len(r.rows) == r.chunk {
			reached = order.After(position)
		}
		return len(r.rows) < r.chunk
	})
	r.left = order.Rest(r.left, reached)
	r.chunk *= 2
	return err
}

// generationAt returns that of the bucket which a position lies in, or 0 if it lies in none.
func (r *reader) generationAt(position []byte) ring.Generation {
	if r.state.LastDrop() == 0 {
		return 0
	}
	if bucket := position[:bucketSize(position)]; !bytes.Equal(bucket, r.bucket) {
		r.bucket, r.present = bucket, 0
		if key, err := object.SplitKey(bucket); err == nil {
			r.present = r.state.Generation(key.Scope())
		}
	}
	return r.present
}

// scanIndex visits the partition's index rows in a range, until visit returns false. Each end is in its bucket's present generation.
func (r *reader) scanIndex(rows index.Range, order index.Order, visit func(storage.Row) bool) error {
	prefix, from, to := r.indexKey(nil, 0), r.indexKey(rows.From, r.generationAt(rows.From)), r.indexKey(rows.To, r.generationAt(rows.To))
	// A range that ends where a bucket starts leaves out its dropped rows too.
	if start := rows.To[:bucketSize(rows.To)]; len(start) > 0 && bytes.Compare(rows.To, index.After(start)) <= 0 {
		to = r.indexKey(start, 0)
	}
	if bytes.Compare(from, to) >= 0 {
		return nil
	}
	each := func(stored storage.Row) bool {
		return bytes.Compare(stored.Key, to) < 0 && visit(stored)
	}
	if order == index.Descending {
		return r.cfg.DB.ScanBack(from, to, each)
	}
	return r.cfg.DB.Scan(prefix, from, each)
}
