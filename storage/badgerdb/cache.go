package badgerdb

import (
	"github.com/kvd/kvd/storage/internal/kv"
)

const (
	// cacheBytes and smallCacheBytes bound each of a cache's two generations.
	cacheBytes      = 16 << 20
	smallCacheBytes = 2 << 20
	maxCachedBytes  = 64 << 10
	// cachedRowBytes is about what a row costs beside its key and value.
	cachedRowBytes = 128
)

// A cache holds the rows used last, and which keys were found to have none. When
// its young generation is full, that becomes the old one. Its user locks it.
type cache struct {
	limit      int
	young, old map[string]kv.Op
	bytes      int
}

func (c *cache) get(key []byte) (kv.Op, bool) {
	op, found := c.young[string(key)]
	if !found {
		op, found = c.old[string(key)]
		if found {
			c.set(kv.Op{Key: key, Value: op.Value, Delete: op.Delete})
		}
	}
	return op, found
}

func (c *cache) set(op kv.Op) {
	delete(c.old, string(op.Key))
	if was, found := c.young[string(op.Key)]; found {
		c.bytes -= len(op.Key) + len(was.Value) + cachedRowBytes
		delete(c.young, string(op.Key))
	}
	if len(op.Value) > maxCachedBytes {
		return
	}
	if c.young == nil || c.bytes >= c.limit {
		c.young, c.old, c.bytes = make(map[string]kv.Op, len(c.young)), c.young, 0
	}
	c.young[string(op.Key)] = kv.Op{Value: op.Value, Delete: op.Delete}
	c.bytes += len(op.Key) + len(op.Value) + cachedRowBytes
}
