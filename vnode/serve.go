package vnode

import (
	"cmp"
	"context"
	"errors"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

func errCannotTell() error {
	return wire.Refuse(wire.CannotTell, "its record of the key is damaged, and has yet to be mended")
}

// Served counts the calls of Read and Store.
func (h *Host) Served() int64 { return h.served.Load() }

// Read answers with the durable copy of a key, or as a fallback with its hint.
func (h *Host) Read(ctx context.Context, m *wire.Read) (*wire.Found, error) {
	h.served.Add(1)
	v := h.vnodeOf(m.Key)
	return v.answer(ctx, m, v.held(), func(r row) (row, error) { return v.durable(ctx, r) })
}

// ReadCached is Read for the usual case, in which an owner needs only what it has in
// memory. It does not wait. In every other case it returns nil, and Read must answer.
func (h *Host) ReadCached(m *wire.Read) *wire.Found {
	v := h.vnodeOf(m.Key)
	if m.Announce || !v.held() {
		return nil
	}
	found, err := v.answer(tasks.Impatient, m, true, func(r row) (row, error) { return v.fetch(r, h.cfg.DB.Cached) })
	if err != nil {
		return nil
	}
	h.served.Add(1)
	return found
}

// Unsynced returns the version of a key that is on its way to the disk, if there is one of at most maxBytes.
// It proves nothing, and may be shown only if others vouch for its digest.
func (h *Host) Unsynced(key object.Key, maxBytes int) (object.Object, bool) {
	v, r := h.vnodeOf(key), objectRow(key).upTo(maxBytes)
	if h.cfg.DB.Pending(r.storageKey(v.partition)) == nil {
		return object.Object{}, false
	}
	r, err := v.fetch(r, h.cfg.DB.LatestUpTo)
	return r.Object, err == nil
}

// answer takes whether the vnode was held when the read began, and a function that fills in a row from durable state.
func (v *vnode) answer(ctx context.Context, m *wire.Read, held bool, durable func(row) (row, error)) (found *wire.Found, err error) {
	var rival vclock.Time
	if m.Stamp != 0 && held {
		if rival, err = v.noteTry(ctx, m); err != nil {
			return nil, err
		}
	}
	if held {
		found, err = v.read(m, durable)
	} else {
		found, err = v.readHint(m.Key, m.MaxBytes)
	}
	// The epoch is checked after the read. If the partition has moved away and been
	// dropped meanwhile, the key must not be reported as absent.
	if err := v.checkEpoch(m.Epoch); err != nil {
		return nil, err
	}
	if err := v.checkGeneration(m.Key, m.Epoch); err != nil {
		return nil, err
	}
	if err == nil {
		found.Rival = rival
	}
	return found, err
}

func (v *vnode) read(m *wire.Read, durable func(row) (row, error)) (*wire.Found, error) {
	if err := v.checkCaughtUp(); err != nil {
		return nil, err
	}
	r, err := durable(objectRow(m.Key).upTo(m.MaxBytes))
	if err != nil {
		return nil, err
	}
	if r.Damaged {
		return nil, errCannotTell()
	}
	if err := v.checkTwins(r.Object); err != nil && !m.Probe {
		return nil, err
	}
	if m.Have != 0 && m.Have == r.Object.Digest() {
		return &wire.Found{Same: true, Logged: v.placeOf(r)}, nil
	}
	found := &wire.Found{Copy: wire.Copy{Object: r.Object}, Logged: v.placeOf(r)}
	if m.WantReceipts {
		// The receipts are read after the object. A sibling that dies in between leaves its
		// receipt in this row, so it is seen in one place or the other.
		gap := v.checkWhole()
		stored, err := durable(receiptRow(m.Key, m.Request))
		if err != nil {
			return nil, err
		}
		found.Copy.Receipts = receiptsIn(r.Object, m.Request, stored.Dots)
		found.Dropped = reachedDropped(r, stored)
		if len(found.Copy.Receipts) > 0 {
			v.tries.remove(m.Request)
		} else if err := cmp.Or(gap, v.checkWhole()); err != nil {
			// The receipt may be among what has been lost, as this very read may have found.
			return nil, err
		}
	}
	if m.Probe && len(found.Copy.Receipts) == 0 {
		return &wire.Found{Dropped: found.Dropped}, nil
	}
	return found, nil
}

// Store merges a copy, or as a fallback keeps it as a hint. If it returns a commit,
// the answer may be sent only once that has succeeded. Otherwise the copy is durable.
func (h *Host) Store(ctx context.Context, m *wire.Store) (stored *wire.Stored, pending *storage.Commit, err error) {
	h.served.Add(1)
	v := h.vnodeOf(m.Key)
	stored = &wire.Stored{}
	err = h.withMemory(ctx, m.Copy.Object.Size(), m.Bulk || m.Purpose == wire.Hint, func(limits writeLimits) error {
		var result mergeResult
		held := v.held()
		if held {
			result, err = v.store(ctx, m, limits)
		} else {
			result.commit, err = v.storeHint(ctx, m, limits)
		}
		if err == nil && held && m.Purpose == wire.WriteBack {
			if err = result.commit.Wait(ctx); err == nil {
				stored, err = v.reportWriteBack(ctx, m, result)
			}
		} else if err == nil {
			pending, err = limits.settle(ctx, result.commit)
		}
		return err
	})
	return stored, pending, err
}

// store submits the merge of a copy, without waiting for the disk.
func (v *vnode) store(ctx context.Context, m *wire.Store, limits writeLimits) (mergeResult, error) {
	var result mergeResult
	err := v.locked(ctx, limits, func() (err error) {
		if err := v.checkEpoch(m.Epoch); err != nil {
			return err
		}
		if err := v.checkCaughtUp(); err != nil {
			return err
		}
		// Another owner may have applied this proposal and lost it, so the two would not make a majority.
		if m.Purpose == wire.Agreed && m.Began <= v.remembersFrom() {
			return errOutbid()
		}
		if m.Purpose == wire.NewValue && v.cfg.DB.NearlyFull() {
			// The value that has just filled the disk, or one that is being retried, needs no more room.
			if old, err := v.latest(ctx, objectRow(m.Key).upTo(limits.maxBytes)); err != nil || !old.Object.Merge(m.Copy.Object).Equal(old.Object) {
				return cmp.Or(err, errDiskFull())
			}
		}
		result, err = v.mergeCopy(ctx, m.Key, m.Copy, m.Began, limits)
		return err
	})
	return result, err
}

// reportWriteBack tells a reader what this replica's receipts say about its merge.
func (v *vnode) reportWriteBack(ctx context.Context, m *wire.Store, result mergeResult) (*wire.Stored, error) {
	if result.row.Damaged {
		return nil, errCannotTell()
	}
	receipts, err := v.durable(ctx, receiptRow(m.Key, m.Request))
	if err := cmp.Or(err, v.checkTwins(result.row.Object)); err != nil {
		return nil, err
	}
	stored := &wire.Stored{Receipts: receiptsIn(result.row.Object, m.Request, receipts.Dots)}
	if m.WantRetried {
		if stored.Retried, err = v.retried(ctx, m.Key, m.Copy.Object, v.durable); err != nil {
			return nil, err
		}
	}
	for _, s := range m.Copy.Object.Siblings {
		if result.receipts.replaced(s, m.Copy.Object) {
			stored.Twins = append(stored.Twins, s.Dot)
		}
	}
	// What a reader is shown must have been durable before the drop, for its retries to find it.
	return stored, v.checkGeneration(m.Key, m.Epoch)
}

// maxInspectedReceipts bounds the receipts that Inspect lists.
const maxInspectedReceipts = 1000

// Inspect answers with the key's copy as it is, damaged or not.
func (h *Host) Inspect(ctx context.Context, m *wire.Inspect) (*wire.Found, error) {
	v := h.vnodeOf(m.Key)
	behind := v.checkCaughtUp() != nil
	r, err := v.durable(ctx, objectRow(m.Key))
	found := &wire.Found{Copy: wire.Copy{Object: r.Object}, Damaged: r.Damaged || behind}
	if m.Receipts && err == nil {
		found.Copy.Receipts, err = v.receiptsOf(m.Key)
	}
	if !v.held() {
		return nil, v.notHeld()
	}
	return found, err
}

func (v *vnode) receiptsOf(key object.Key) (receipts []wire.Receipt, err error) {
	for _, id := range v.tree.find(func(id leafID, _ summary) bool { return id.section == wire.Receipts }) {
		prefix := append(id.prefix(dataPrefix, v.partition), key.Bytes()...)
		err = errors.Join(err, v.cfg.DB.Scan(prefix, nil, func(stored storage.Row) bool {
			if r, ok := parseStored(stored); ok && r.key == key {
				receipts = append(receipts, r.receipts()...)
			}
			return len(receipts) < maxInspectedReceipts
		}))
		if len(receipts) >= maxInspectedReceipts {
			break
		}
	}
	return receipts, err
}
