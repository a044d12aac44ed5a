package vnode

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync/atomic"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// hints counts the copies that a node keeps as a fallback, one for each key. They
// carry no receipts: what a majority of owners has shown, those owners have receipts for.
type hints struct {
	lock         tasks.Mutex
	count, bytes atomic.Int64
	full         atomic.Bool
}

type hintTotal struct {
	Count int64 `msgpack:"c"`
	Bytes int64 `msgpack:"b"`
}

func hintKey(key object.Key) []byte { return append([]byte{hintPrefix}, key.Bytes()...) }

func (h *Host) loadHints(ctx context.Context) error {
	h.hints.lock = tasks.NewMutex()
	var total hintTotal
	value, err := h.cfg.DB.Get([]byte{hintTotalPrefix})
	if err == nil {
		err = codec.Decode(value, &total)
	}
	switch {
	case errors.Is(err, storage.ErrNotFound):
		return nil
	case err != nil:
		return h.recountHints(ctx)
	}
	h.hints.count.Store(total.Count)
	h.hints.bytes.Store(total.Bytes)
	return nil
}

// recountHints deletes the hints that are corrupt, and counts the rest. It needs the hints' lock.
func (h *Host) recountHints(ctx context.Context) error {
	var b storage.Batch
	var total hintTotal
	err := errors.Join(h.sync(ctx), h.cfg.DB.Scan([]byte{hintPrefix}, nil, func(stored storage.Row) bool {
		if _, err := parseHint(stored); err != nil {
			b.Delete(stored.Key)
		} else {
			total = hintTotal{total.Count + 1, total.Bytes + int64(len(stored.Key)+len(stored.Value))}
		}
		return true
	}))
	if err != nil {
		return err
	}
	if b.Len() > 0 {
		h.cfg.Log.Warn("dropped corrupt hints", "count", b.Len())
	}
	_, err = h.submitHints(&b, total)
	return err
}

func (h *Host) submitHints(b *storage.Batch, total hintTotal) (*storage.Commit, error) {
	b.Set([]byte{hintTotalPrefix}, codec.Append(nil, total))
	commit, err := h.submit(b)
	if err == nil {
		h.hints.count.Store(total.Count)
		h.hints.bytes.Store(total.Bytes)
	}
	return commit, err
}

func parseHint(stored storage.Row) (wire.Row, error) {
	key, err := object.ParseKey(stored.Key[1:])
	if err != nil || stored.Corrupt {
		return wire.Row{}, storage.ErrCorrupt
	}
	r := objectRow(key)
	r.record, err = decodeRecord(stored.Value)
	if err != nil {
		return wire.Row{}, storage.ErrCorrupt
	}
	return wire.Row{Key: key, Copy: wire.Copy{Object: r.Object}}, nil
}

// fetchHint returns the hint for a key, and the bytes that it takes; 0 if there is none.
func fetchHint(key object.Key, maxBytes int, get func(key []byte, maxBytes int) ([]byte, error)) (object.Object, int64, error) {
	stored := storage.Row{Key: hintKey(key)}
	var err error
	stored.Value, err = get(stored.Key, maxBytes)
	if errors.Is(err, storage.ErrNotFound) {
		return object.Object{}, 0, nil
	} else if err != nil {
		return object.Object{}, 0, refuseIfTooLarge(err)
	}
	hint, err := parseHint(stored)
	return hint.Copy.Object, int64(len(stored.Key) + len(stored.Value)), err
}

func (h *Host) readHint(key object.Key, maxBytes int) (*wire.Found, error) {
	hint, _, err := fetchHint(key, maxBytes, h.cfg.DB.GetUpTo)
	return &wire.Found{Copy: wire.Copy{Object: hint.Merge(object.Object{Generation: h.generation(key)})}}, err
}

// changeHint submits what edit makes of a key's hint; the absent object deletes it.
func (h *Host) changeHint(ctx context.Context, key object.Key, limits writeLimits, edit func(object.Object) (object.Object, error)) (commit *storage.Commit, err error) {
	err = h.hints.lock.Do(ctx, func() error {
		old, oldSize, err := fetchHint(key, limits.maxBytes, h.cfg.DB.LatestUpTo)
		if errors.Is(err, storage.ErrCorrupt) {
			oldSize, err = 0, h.recountHints(ctx)
		}
		if err != nil {
			return err
		}
		next, err := edit(old)
		if err != nil {
			return err
		}
		b := storage.Batch{Bulk: limits.bulk}
		total := hintTotal{h.hints.count.Load() - min(oldSize, 1), h.hints.bytes.Load() - oldSize}
		if name := hintKey(key); next.Absent() {
			b.Delete(name)
			h.hints.full.Store(false)
		} else {
			value := codec.Append(nil, &record{Object: next})
			b.Set(name, value)
			total = hintTotal{total.Count + 1, total.Bytes + int64(len(name)+len(value))}
			if total.Bytes > max(h.cfg.MaxHintBytes, h.hints.bytes.Load()) {
				h.hints.full.Store(true)
				return wire.Refuse(wire.Failed, "it has no room for more hints")
			}
		}
		commit, err = h.submitHints(&b, total)
		return err
	})
	return commit, err
}

func (v *vnode) storeHint(ctx context.Context, m *wire.Store, limits writeLimits) (*storage.Commit, error) {
	return v.changeHint(ctx, m.Key, limits, func(old object.Object) (object.Object, error) {
		if err := errors.Join(v.checkEpoch(m.Epoch), v.checkFence(m.Began)); err != nil {
			return old, err
		}
		if m.Copy.Object.Generation != v.generation(m.Key) {
			return old, errOtherGeneration()
		}
		old = old.Merge(object.Object{Generation: m.Copy.Object.Generation})
		// A leaver must be able to run out of hints.
		if self, ok := v.cfg.State().Member(v.cfg.Self); !ok || self.Phase != ring.Active {
			return old, wire.Refuse(wire.Failed, "only an active member takes hints")
		}
		next := old.Merge(m.Copy.Object)
		if m.Purpose == wire.NewValue {
			// With no owner in reach, nobody else has checked the limits.
			return next, cmp.Or(v.checkSiblingLimits(old, next), datatype.CheckBacklog(old, next), v.checkSpace())
		}
		return next, nil
	})
}

// Hints yields every hint that was admitted before the call.
func (h *Host) Hints(ctx context.Context) iter.Seq2[wire.Row, error] {
	return func(yield func(wire.Row, error) bool) {
		more, corrupt := true, false
		err := h.hints.lock.Barrier(ctx)
		if err == nil {
			err = h.sync(ctx)
		}
		if err == nil && h.hints.count.Load() > 0 {
			err = h.cfg.DB.Scan([]byte{hintPrefix}, nil, func(stored storage.Row) bool {
				hint, err := parseHint(stored)
				corrupt = corrupt || err != nil
				more = err != nil || yield(hint, nil)
				return more
			})
		}
		if err == nil && corrupt {
			err = h.hints.lock.Do(ctx, func() error { return h.recountHints(ctx) })
		}
		if err != nil && more {
			yield(wire.Row{}, err)
		}
	}
}

// DropHint deletes a hint that has been delivered, unless it has changed since.
func (h *Host) DropHint(ctx context.Context, delivered wire.Row) error {
	_, err := h.changeHint(ctx, delivered.Key, writeLimits{}, func(held object.Object) (object.Object, error) {
		if held.Equal(delivered.Copy.Object) {
			return object.Object{}, nil
		}
		return held, nil
	})
	return err
}
