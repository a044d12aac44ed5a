package vnode

import (
	"cmp"
	"context"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
)

// reaped says up to which of a cluster's drops a node has deleted the objects.
type reaped struct {
	Cluster ring.ClusterID  `msgpack:"cluster"`
	Drop    ring.Generation `msgpack:"drop"`
}

// A Rest is called between pieces of background work, with the bytes and the time that the last one took.
type Rest func(size int, took time.Duration) error

// Reap deletes the objects that the drops in a state have ended, and returns when that is durable. The node must have stored the state.
func (h *Host) Reap(ctx context.Context, state *ring.State, rest Rest) error {
	if state.LastDrop() == 0 {
		return nil
	}
	done, err := meta.Load[reaped](h.cfg.DB, meta.Reaped)
	if err != nil || done.Cluster != state.Cluster() {
		done = reaped{} // starting afresh only takes time
	}
	if done.Drop == state.LastDrop() {
		return nil
	}
	var prefixes [][]byte
	for scope := range state.Drops(done.Drop) {
		prefixes = append(prefixes, prefixOf(scope))
	}
	for _, v := range h.all() {
		if err := v.reap(ctx, prefixes, rest); err != nil {
			return err
		}
	}
	return meta.Save(ctx, h.cfg.DB, meta.Reaped, reaped{state.Cluster(), state.LastDrop()})
}

// prefixOf returns what the names of the rows of a bucket or a type start with.
func prefixOf(scope ring.Scope) []byte {
	prefix := object.Key{Type: scope.Type, Bucket: scope.Bucket}.Bytes()
	if scope.Bucket == "" {
		return prefix[:len(prefix)-1]
	}
	return prefix
}

func (v *vnode) reap(ctx context.Context, prefixes [][]byte, rest Rest) error {
	// No object of an earlier generation is admitted any more. Those that were must be on the disk, for the scans to find.
	if err := v.lock.Barrier(ctx); err != nil {
		return err
	}
	leaves := v.tree.find(func(id leafID, _ summary) bool { return id.section == wire.Objects })
	if len(leaves) == 0 {
		return nil
	}
	if err := v.sync(ctx); err != nil {
		return err
	}
	for _, id := range leaves {
		for _, prefix := range prefixes {
			start := time.Now()
			size, err := v.reapLeaf(ctx, append(id.prefix(dataPrefix, v.partition), prefix...))
			if err == nil && size > 0 {
				err = rest(size, time.Since(start))
			}
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
		}
	}
	return nil
}

// reapLeaf retires the objects whose storage keys have a prefix, and returns about how many bytes they took.
// It passes over corrupt ones, which the scrub finds.
func (v *vnode) reapLeaf(ctx context.Context, prefix []byte) (size int, err error) {
	var failure error
	err = v.cfg.DB.Scan(prefix, nil, func(stored storage.Row) bool {
		if r, ok := parseStored(stored); ok && r.Object.Generation < v.generation(r.key) {
			size += len(stored.Key) + len(stored.Value)
			failure = v.retryWhileBusy(ctx, func() error {
				r, err := v.fetch(objectRow(r.key), v.cfg.DB.LatestUpTo)
				if err == nil && r.dropped != nil {
					_, err = v.retire(ctx, r, true)
				}
				return err
			})
		}
		return failure == nil
	})
	return size, cmp.Or(err, failure)
}
