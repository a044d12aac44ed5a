package vnode

import (
	"context"
	"fmt"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

// Distrust durably marks keys of a partition as damaged, and keeps what their records hold. It is for
// a node that may have lost writes to them, and cannot have those back yet.
func (h *Host) Distrust(ctx context.Context, p ring.Partition, keys []object.Key) error {
	v := h.vnode(p)
	for _, key := range keys {
		if h.vnodeOf(key) != v {
			return fmt.Errorf("key %s does not belong to partition %d", key, p)
		}
		err := h.withMemory(ctx, 0, true, func(limits writeLimits) error {
			if err := v.retryWhileBusy(ctx, func() error { return v.distrust(ctx, objectRow(key).upTo(limits.maxBytes)) }); err != nil || !limits.large() {
				return err
			}
			return h.sync(ctx) // the row takes its memory until it is on the disk
		})
		if err != nil {
			return err
		}
	}
	return h.sync(ctx)
}

// distrust treats a row like one that rebuild has found lost. It needs the lock.
func (v *vnode) distrust(ctx context.Context, r row) error {
	if !v.held() {
		return v.notHeld()
	}
	old, err := v.latest(ctx, r)
	if err != nil || old.Damaged {
		return err
	}
	v.restart()
	v.tries.forget(v.cfg.Clock.Now())
	c := v.change()
	c.put(old, record{Object: old.Object, Slot: old.Slot, Damaged: true})
	c.markGap()
	_, err = c.submit()
	return err
}
