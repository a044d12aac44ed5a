package vnode

import (
	"cmp"
	"context"
	"encoding/binary"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

// Nearly every receipt that a write looks for does not exist. A vnode therefore keeps a Bloom filter of its
// receipt rows, and reads none that the filter lacks. A row enters the filter before its batch is submitted.
// None ever leaves, so each sweep builds a new one. A vnode that starts with receipts has none until then.

const (
	// A filter has room for twice the rows that there are when it is built, within these bounds. One that is too full only saves less.
	filterRowsPerWord = 6
	minFilterWords    = 1 << 10
	// maxFilterWords is for all of a node's vnodes together, beside the one filter that is being built: 32 MiB.
	maxFilterWords = 4 << 20
)

// A filter sets three bits of one word for each name. Its words are allocated with the first.
type filter struct {
	size  int
	words atomic.Pointer[[]atomic.Uint64]
}

func (f *filter) locate(name []byte) (word int, bits uint64) {
	hash := xxhash.Sum64(name)
	return int(hash >> 32 * uint64(f.size) >> 32), 1<<(hash>>8&63) | 1<<(hash>>14&63) | 1<<(hash>>20&63)
}

// add does nothing to a nil filter.
func (f *filter) add(name []byte) {
	if f == nil {
		return
	}
	if f.words.Load() == nil {
		f.words.CompareAndSwap(nil, new(make([]atomic.Uint64, f.size)))
	}
	word, bits := f.locate(name)
	(*f.words.Load())[word].Or(bits)
}

// lacks reports whether a name has certainly not been added. A nil filter is never certain.
func (f *filter) lacks(name []byte) bool {
	if f == nil {
		return false
	}
	word, bits := f.locate(name)
	words := f.words.Load()
	return words == nil || (*words)[word].Load()&bits != bits
}

func receiptsPrefix(p ring.Partition) []byte {
	return append(partitionPrefix(dataPrefix, p), byte(wire.Receipts))
}

// refilter replaces the vnode's filter with one of the rows that it has now. Only one call may run at a time.
func (v *vnode) refilter(ctx context.Context) error {
	most := maxFilterWords / len(v.all())
	next := &filter{size: min(max(minFilterWords, 2*int(v.tree.totals()[wire.Receipts].Rows)/filterRowsPerWord), most)}
	v.nextFilter.Store(next)
	defer v.nextFilter.Store(nil)
	// Rows that are put from now on enter it. The earlier ones must be on the disk, for the scan to find.
	if err := v.lock.Barrier(ctx); err != nil {
		return err
	}
	if err := v.sync(ctx); err != nil {
		return err
	}
	err := v.cfg.DB.Scan(receiptsPrefix(v.partition), nil, func(stored storage.Row) bool {
		next.add(stored.Key[min(leafPrefixSize, len(stored.Key)):])
		return ctx.Err() == nil
	})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	return v.lock.Do(ctx, func() error {
		v.filter.Store(next)
		return nil
	})
}

// dropUnfoundedFilters takes away the empty filter, with which every vnode starts, from those that have receipts on the disk.
func (h *Host) dropUnfoundedFilters() error {
	for p := 0; p < ring.MaxPartitions; {
		from := receiptsPrefix(ring.Partition(p))
		p = ring.MaxPartitions
		err := h.cfg.DB.Scan([]byte{dataPrefix}, from, func(stored storage.Row) bool {
			if len(stored.Key) < leafPrefixSize {
				return true
			}
			p = int(binary.BigEndian.Uint16(stored.Key[1:]))
			if wire.Section(stored.Key[leafPrefixSize-2]) != wire.Objects {
				h.vnode(ring.Partition(p)).filter.Store(nil)
				p++
			}
			return false
		})
		if err != nil {
			return err
		}
	}
	return nil
}
