package vnode

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
)

const (
	// indexBatchBytes is how much of a batch index rows may take, each counted
	// with indexRowOverhead. It leaves storage's limits far away.
	indexBatchBytes  = 1 << 20
	indexRowOverhead = 128
)

// generationTag follows the bucket in an index row's key, and then comes the generation, unless that is 0. No index's
// name starts with it. The rows of each generation are thus adjacent, and a query seeks past the dropped ones.
const generationTag = 0xff

func (v *vnode) indexKey(position []byte, g ring.Generation) []byte {
	key := partitionPrefix(indexPrefix, v.partition)
	if bucket := bucketSize(position); g != 0 {
		key = binary.BigEndian.AppendUint64(append(append(key, position[:bucket]...), generationTag), uint64(g))
		position = position[bucket:]
	}
	return append(key, position...)
}

// parseIndexKey reverses indexKey.
func parseIndexKey(key []byte) (position []byte, g ring.Generation) {
	position = key[partitionPrefixSize:]
	bucket := bucketSize(position)
	if rest := position[bucket:]; len(rest) > generationSize && rest[0] == generationTag {
		return slices.Concat(position[:bucket], rest[1+generationSize:]), ring.Generation(binary.BigEndian.Uint64(rest[1:]))
	}
	return position, 0
}

// bucketSize returns how much of a position its type and bucket take, or 0 if it has not both.
func bucketSize(position []byte) (size int) {
	for range 2 {
		if size >= len(position) || size+int(position[size]) >= len(position) {
			return 0
		}
		size += 1 + int(position[size])
	}
	return size
}

// An indexEdit sets a row's facts, or deletes the row if they are nil.
type indexEdit struct {
	key   []byte
	facts *index.Facts
}

func (e indexEdit) apply(b *storage.Batch) {
	if e.facts == nil {
		b.Delete(e.key)
	} else {
		b.Set(e.key, e.facts.Bytes())
	}
}

func (e indexEdit) doubt(b *storage.Batch) { b.Set(e.key, index.Facts{Mark: index.Unsure}.Bytes()) }

// reindex edits the index rows in which next differs from old. They are of one generation, unless one is absent.
func (c *change) reindex(key object.Key, old, next object.Object) {
	if index.Plain(old) && index.Plain(next) {
		return
	}
	before, after := index.Of(old), index.Of(next)
	edit := func(term object.Pair, g ring.Generation, facts *index.Facts) {
		c.edits = append(c.edits, indexEdit{c.v.indexKey(index.Row{Key: key, Term: term}.Position(), g), facts})
	}
	for term := range before {
		if _, kept := after[term]; !kept {
			edit(term, old.Generation, nil)
		}
	}
	for term, facts := range after {
		if had, existed := before[term]; !existed || had != facts {
			edit(term, next.Generation, &facts)
		}
	}
}

// unindex deletes the index rows of keys whose objects are lost, and with them the
// knowledge of their terms. All earlier batches must be durable.
func (c *change) unindex(lost map[object.Key]bool) error {
	if len(lost) == 0 {
		return nil
	}
	prefix := c.v.indexKey(nil, 0)
	return c.v.cfg.DB.Scan(prefix, nil, func(stored storage.Row) bool {
		position, _ := parseIndexKey(stored.Key)
		if r, err := index.Parse(position); err != nil || lost[r.Key] {
			c.edits = append(c.edits, indexEdit{key: stored.Key})
		}
		return true
	})
}

// submitIndexed submits the change's batch with its index rows in it.
//
// Many siblings, each with many terms, can have more rows than fit. Those rows are
// first marked as unsure, and put right after the batch. Wherever that is
// interrupted, queries stay right: a read decides about an unsure row.
func (c *change) submitIndexed() (*storage.Commit, error) {
	if fitting(c.edits) == len(c.edits) {
		for _, e := range c.edits {
			e.apply(&c.batch)
		}
		return c.submitLogged()
	}
	if err := c.writeInParts(indexEdit.doubt); err != nil {
		return nil, err
	}
	commit, err := c.submitLogged()
	if err == nil {
		_ = c.writeInParts(indexEdit.apply) // the change itself stands
	}
	return commit, err
}

// fitting returns how many leading edits go in one batch.
func fitting(edits []indexEdit) int {
	size := 0
	for i, e := range edits {
		size += len(e.key) + indexRowOverhead
		if size > indexBatchBytes {
			return i
		}
	}
	return len(edits)
}

func (c *change) writeInParts(write func(indexEdit, *storage.Batch)) error {
	for left := c.edits; len(left) > 0; {
		var b storage.Batch
		n := fitting(left)
		for _, e := range left[:n] {
			write(e, &b)
		}
		// Storage ends the wait if the disk hangs.
		if err := c.v.cfg.DB.Write(context.Background(), &b); err != nil {
			return err
		}
		left = left[n:]
	}
	return nil
}
