package vnode

import (
	"bytes"

	"github.com/kvd/kvd/internal/index"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/storage"
)

func (v *vnode) indexKey(position []byte) []byte {
	return append(partitionPrefix(indexPrefix, v.partition), position...)
}

// reindex writes the index rows in which next differs from old, so that they commit with it.
func (c *change) reindex(key object.Key, old, next object.Object) {
	before, after := index.Of(old), index.Of(next)
	for term := range before {
		if _, kept := after[term]; !kept {
			c.batch.Delete(c.v.indexKey(index.Row{Key: key, Term: term}.Position()))
		}
	}
	for term, facts := range after {
		if had, existed := before[term]; !existed || had != facts {
			c.batch.Set(c.v.indexKey(index.Row{Key: key, Term: term}.Position()), facts.Bytes())
		}
	}
}

// unindex deletes the index rows of keys whose objects are lost, and with them the
// knowledge of their terms. All earlier batches must be durable.
func (c *change) unindex(lost map[object.Key]bool) error {
	if len(lost) == 0 {
		return nil
	}
	prefix := c.v.indexKey(nil)
	return c.v.cfg.DB.Scan(prefix, nil, func(stored storage.Row) bool {
		if r, err := index.Parse(bytes.TrimPrefix(stored.Key, prefix)); err != nil || lost[r.Key] {
			c.batch.Delete(stored.Key)
		}
		return true
	})
}
