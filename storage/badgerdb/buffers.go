package badgerdb

import (
	"reflect"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/ristretto/v2/z"
)

// buffers are Badger's pool of up to eight buffers for building tables. One grows to as much as
// seven times its size when it is used for a memtable, and in time each of them is.
type buffers struct {
	pool *z.AllocatorPool
	idle chan *z.Allocator
	size int // of a new one
}

// buffersOf panics if Badger has no such pool.
func buffersOf(db *badger.DB) buffers {
	pool := *field[*z.AllocatorPool](reflect.ValueOf(db).Elem(), "allocPool")
	idle := *field[chan *z.Allocator](reflect.ValueOf(pool).Elem(), "allocCh")
	return buffers{pool: pool, idle: idle, size: 2 * int(db.Opts().BaseTableSize)}
}

// shrink gives the idle buffers their first size again. Badger must not close meanwhile.
func (b buffers) shrink() {
	for range len(b.idle) {
		select {
		case buffer := <-b.idle:
			buffer.TrimTo(b.size + 1)
			b.pool.Return(buffer)
		default:
		}
	}
}
