package vnode

import (
	"context"
	"fmt"

	"github.com/kvd/kvd/internal/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

const (
	// batchBytes is the size at which a source ends a batch of rows, and batchScan
	// how many rows it looks at for one, so that each Pull is answered soon.
	batchBytes = 512 << 10
	batchScan  = 20_000
	// maxHave bounds the digests in a Pull. Leaving one out only costs a needless row.
	maxHave = 1 << 16
	// pullRows is about how many of the receiver's own rows one Pull covers.
	pullRows = 4096
)

// Roots sums up what the node durably holds of some partitions, including every
// request that it admitted before the call.
func (h *Host) Roots(ctx context.Context, m *wire.Compare) (*wire.Roots, error) {
	roots := &wire.Roots{Roots: map[ring.Partition]wire.Root{}}
	for _, p := range m.Partitions {
		v := h.vnode(p)
		err := v.turn.Do(ctx, func() error {
			if totals := v.tree.totals(); v.held() {
				roots.Roots[p] = wire.Root{
					Digests: [wire.Sections]uint64{totals[wire.Objects].Digest, totals[wire.Receipts].Digest},
					Damaged: totals[wire.Objects].Damaged > 0,
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return roots, h.sync(ctx)
}

// Leaves is Roots for the leaves of one tree.
func (h *Host) Leaves(ctx context.Context, m *wire.GetLeaves) (*wire.Leaves, error) {
	v, leaves := h.vnode(m.Partition), &wire.Leaves{}
	err := v.turn.Do(ctx, func() error {
		if !v.held() {
			return v.notHeld()
		}
		leaves.Damaged = v.tree.totals()[wire.Objects].Damaged > 0
		for i := range leaves.Digests {
			leaves.Digests[i] = v.tree.leaf(leafID{m.Section, byte(i)}).Digest
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return leaves, h.sync(ctx)
}

// Offer returns the receiver's Pull for as many leading leaves of r as suit one request.
func (h *Host) Offer(ctx context.Context, r wire.Range) (*wire.Pull, error) {
	v, pull := h.vnode(r.Partition), &wire.Pull{Range: r}
	for i, index := range r.Leaves {
		if len(pull.Have) >= pullRows {
			pull.Range.Leaves = r.Leaves[:i]
			break
		}
		_, err := v.scanRange(ctx, r, index, func(found row) bool {
			pull.Have = append(pull.Have, found.digest())
			return len(pull.Have) < maxHave
		})
		if err != nil {
			return nil, err
		}
	}
	return pull, nil
}

// Rows is the source's answer to a Pull.
func (h *Host) Rows(ctx context.Context, m *wire.Pull) (*wire.Rows, error) {
	have := make(map[uint64]bool, len(m.Have))
	for _, digest := range m.Have {
		have[digest] = true
	}
	v, reply := h.vnode(m.Range.Partition), &wire.Rows{Range: m.Range}
	size, scanned := 0, 0
	for _, index := range m.Range.Leaves {
		corrupt, err := v.scanRange(ctx, m.Range, index, func(r row) bool {
			if scanned++; size >= batchBytes || scanned > batchScan {
				reply.Next = append([]byte{index}, r.name...)
				return false
			}
			reply.Damaged = reply.Damaged || r.Damaged
			if !have[r.digest()] {
				sent := wire.Row{Key: r.key, Copy: wire.Copy{Object: r.Object, Receipts: r.receipts()}}
				reply.Rows, size = append(reply.Rows, sent), size+sent.Size()
			}
			return true
		})
		if err != nil {
			return nil, err
		}
		if reply.Damaged = reply.Damaged || corrupt; reply.Next != nil {
			break
		}
	}
	if !v.held() {
		return nil, v.notHeld()
	}
	return reply, nil
}

// scanRange visits the rows of one of r's leaves, and reports whether it met a corrupt one.
func (v *vnode) scanRange(ctx context.Context, r wire.Range, index byte, visit func(row) bool) (bool, error) {
	id := leafID{r.Section, index}
	if v.tree.leaf(id).Rows == 0 {
		return false, nil
	}
	var from []byte
	if len(r.From) > 0 && r.From[0] == index {
		from = r.From[1:]
	}
	corrupt, err := v.scan(id, from, visit)
	if len(corrupt) > 0 && err == nil {
		err = v.verify(ctx, id)
	}
	return len(corrupt) > 0, err
}

// Merge takes in rows of a partition that an operation begun at the given time
// has read, and returns when they are durable. It never clears or replaces.
func (h *Host) Merge(ctx context.Context, p ring.Partition, rows []wire.Row, began vclock.Time) error {
	v := h.vnode(p)
	for _, r := range rows {
		if h.vnodeOf(r.Key) != v {
			return fmt.Errorf("key %s does not belong to partition %d", r.Key, p)
		}
		err := v.patiently(ctx, func() error {
			_, err := v.admit(ctx, r.Key, r.Copy, began)
			return err
		})
		if err != nil {
			return err
		}
	}
	return h.sync(ctx)
}
