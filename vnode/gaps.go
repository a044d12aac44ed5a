package vnode

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// A vnode has a gap when it has lost a row. With it may have gone a slot or a receipt, which
// mending a damaged key does not bring back. The vnode might then deny a verdict that it helped
// to reach, or a write that it helped to acknowledge. So it takes no part in agreement, denies
// no receipt, vouches for no twin, and is no source for a move, until exchanges have filled the gap.

func (v *vnode) checkWhole() error {
	if v.gaps.Load() > 0 {
		return wire.Refuse(wire.CannotTell, "it has lost records of partition %d, which have yet to be mended", v.partition)
	}
	return nil
}

// doubtful reports whether the vnode may lack something that it has acknowledged.
func (v *vnode) doubtful() bool {
	return v.tree.totals()[wire.Objects].Damaged > 0 || v.checkCaughtUp() != nil || v.checkWhole() != nil
}

// checkTwins refuses to vouch for a sibling that a lost receipt might show to be the twin of a dead
// one. Among last-write-wins writes the cut does that job.
func (v *vnode) checkTwins(o object.Object) error {
	if v.gaps.Load() == 0 || !slices.ContainsFunc(o.Siblings, func(s object.Sibling) bool { return s.Repeatable && (!s.LastWriteWins || s.Provisional) }) {
		return nil
	}
	return v.checkWhole()
}

// markGap records a gap along with the change that hides the loss.
func (c *change) markGap() {
	c.v.harmed.Store(true)
	c.v.gaps.Add(1)
	c.batch.Set(partitionPrefix(gapPrefix, c.v.partition), []byte{1})
}

func (h *Host) loadGaps() error {
	return h.cfg.DB.Scan([]byte{gapPrefix}, nil, func(stored storage.Row) bool {
		if len(stored.Key) == len(partitionPrefix(gapPrefix, 0)) {
			h.vnode(ring.Partition(binary.BigEndian.Uint16(stored.Key[1:]))).gaps.Add(1)
		}
		return true
	})
}

// Gaps lists the partitions that have a gap.
func (h *Host) Gaps() (partitions []ring.Partition) {
	for _, v := range h.all() {
		if v.gaps.Load() > 0 {
			partitions = append(partitions, v.partition)
		}
	}
	return partitions
}

// FillGap calls exchange, which must fetch what all other owners hold of a partition,
// and trusts the partition again unless more has been lost meanwhile.
func (h *Host) FillGap(ctx context.Context, p ring.Partition, exchange func() error) error {
	v := h.vnode(p)
	gaps := v.gaps.Load()
	if err := exchange(); err != nil {
		return err
	}
	return v.lock.Do(ctx, func() error {
		if v.gaps.Load() != gaps {
			return nil
		}
		var b storage.Batch
		b.Delete(partitionPrefix(gapPrefix, p))
		_, err := h.submit(&b)
		if err == nil {
			v.gaps.Store(0)
		}
		return err
	})
}
