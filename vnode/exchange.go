package vnode

import (
	"context"
	"fmt"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

const (
	// batchBytes is the size at which a source ends a batch of rows, and batchScan
	// how many rows it looks at for one, so that each Pull is answered soon.
	batchBytes = 256 << 10
	batchScan  = 20_000
	// maxHave bounds the digests in a Pull. Leaving one out only costs a needless row.
	maxHave = 1 << 16
	// pullRows is about how many of the receiver's own rows one Pull covers.
	pullRows = 4096
)

// Roots sums up what the node durably holds of some partitions, including every
// request that it admitted before the call.
func (h *Host) Roots(ctx context.Context, m *wire.Compare) (*wire.Roots, error) {
	if err := h.cfg.Clock.Reserve(ctx, m.Forgot); err != nil {
		return nil, err
	}
	roots := &wire.Roots{Roots: map[ring.Partition]wire.Root{}}
	for _, p := range m.Partitions {
		v := h.vnode(p)
		err := v.lock.Do(ctx, func() error {
			v.forgotPromises = max(v.forgotPromises, m.Forgot)
			if totals := v.tree.totals(); v.held() {
				root := wire.Root{
					Digests: [wire.Sections]uint64{totals[wire.Objects].Digest, totals[wire.Receipts].Digest},
					Damaged: totals[wire.Objects].Damaged > 0,
					Behind:  v.checkCaughtUp() != nil || v.checkWhole() != nil,
				}
				if len(h.cfg.State().Placement(p).Next) > 0 {
					root.Tried = v.tries.latest()
				}
				roots.Roots[p] = root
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
	err := v.lock.Do(ctx, func() error {
		if !v.held() {
			return v.notHeld()
		}
		for i := range leaves.Digests {
			leaf := v.tree.leaf(leafID{m.Section, byte(i)})
			leaves.Digests[i], leaves.MaxBytes = leaf.Digest, max(leaves.MaxBytes, int(leaf.Bytes))
			if leaf.Damaged > 0 {
				leaves.Damaged = append(leaves.Damaged, byte(i))
			}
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
	pull, last := &wire.Pull{Range: r}, -1
	_, err := h.vnode(r.Partition).scanRange(ctx, r, func(i int, found row) bool {
		if i != last && len(pull.Have) >= pullRows {
			pull.Range.Leaves = r.Leaves[:i]
			return false
		}
		last, pull.Have = i, append(pull.Have, found.digest())
		if len(pull.Have) == maxHave {
			pull.Range.Leaves = r.Leaves[:i+1]
		}
		return len(pull.Have) < maxHave
	})
	return pull, err
}

// Rows is the source's answer to a Pull.
func (h *Host) Rows(ctx context.Context, m *wire.Pull) (*wire.Rows, error) {
	have := make(map[uint64]bool, len(m.Have))
	for _, digest := range m.Have {
		have[digest] = true
	}
	v, reply := h.vnode(m.Range.Partition), &wire.Rows{Range: m.Range}
	size, scanned := 0, 0
	corrupt, err := v.scanRange(ctx, m.Range, func(i int, r row) bool {
		scanned++
		if size >= batchBytes || scanned > batchScan {
			reply.Next = append([]byte{m.Range.Leaves[i]}, r.name...)
			return false
		}
		dropped := r.Object.Generation < h.generation(r.key)
		if r.Damaged && !dropped {
			reply.Damaged, size = append(reply.Damaged, r.key), size+len(r.name)
		}
		if len(have) == 0 || !have[r.digest()] {
			sent := wire.Row{Key: r.key, Copy: wire.Copy{Object: r.Object, Receipts: r.receipts(), Slot: r.Slot}}
			if dropped {
				if sent.Copy = remains(sent.Copy); len(sent.Copy.Receipts) == 0 {
					return true
				}
			}
			reply.Rows, size = append(reply.Rows, sent), size+sent.Size()
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	reply.Corrupt = corrupt
	if !v.held() {
		return nil, v.notHeld()
	}
	return reply, nil
}

// scanRange visits r's rows in order, each with the place of its leaf in r, until
// visit returns false. It reports whether it met a corrupt one.
//
// Starting a scan costs more than reading a leaf, so one goes on for as long as
// the rows that it meets are wanted.
func (v *vnode) scanRange(ctx context.Context, r wire.Range, visit func(int, row) bool) (bool, error) {
	var corrupt []leafID
	for i, more := 0, true; more && i < len(r.Leaves); {
		id := leafID{r.Section, r.Leaves[i]}
		if v.tree.leaf(id).Rows == 0 {
			i++
			continue
		}
		from := id.prefix(dataPrefix, v.partition)
		if len(r.From) > 0 && r.From[0] == id.index {
			from = append(from, r.From[1:]...)
		}
		more = false
		err := v.cfg.DB.Scan(from[:leafPrefixSize-1], from, func(stored storage.Row) bool {
			id.index = stored.Key[min(leafPrefixSize, len(stored.Key))-1]
			for i < len(r.Leaves) && r.Leaves[i] < id.index {
				i++
			}
			if i == len(r.Leaves) || r.Leaves[i] != id.index {
				more = true
				return false
			}
			found, ok := parseStored(stored)
			if !ok {
				corrupt = append(corrupt, id)
			}
			return !ok || visit(i, found)
		})
		if err != nil {
			return false, err
		}
	}
	for _, id := range slices.Compact(corrupt) {
		if err := v.verify(ctx, id); err != nil {
			return true, err
		}
	}
	return corrupt != nil, nil
}

// Merge takes in rows of a partition that an operation begun at the given time
// has read, and returns when they are durable. It never clears or replaces.
func (h *Host) Merge(ctx context.Context, p ring.Partition, rows []wire.Row, began vclock.Time) error {
	v := h.vnode(p)
	for _, r := range rows {
		if h.vnodeOf(r.Key) != v {
			return fmt.Errorf("key %s does not belong to partition %d", r.Key, p)
		}
		err := h.withMemory(ctx, r.Size(), true, func(limits writeLimits) error {
			err := v.retryWhileBusy(ctx, func() error {
				if r.Copy.Object.Generation < h.generation(r.Key) {
					return v.mergeDropped(ctx, r.Key, r.Copy, began)
				}
				_, err := v.mergeCopy(ctx, r.Key, r.Copy, began, limits)
				return err
			})
			if err == nil && limits.large() {
				return h.sync(ctx) // the row takes its memory until it is on the disk
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return h.sync(ctx)
}
