package coordinator

import (
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// contentionLasts is how long a key counts as contended after a write to it was refused or outbid.
const contentionLasts = time.Second

// contended remembers, by their hashes, the keys whose conditional writes
// have lately had rivals. Keys that share a place only cost each other a hop.
type contended [1024]atomic.Int64

func (c *contended) place(key object.Key) *atomic.Int64 { return &c[key.Hash()%uint64(len(c))] }

// NoteRival says that another write has competed for a key.
func (c *Coordinator) NoteRival(key object.Key) {
	c.contended.place(key).Store(int64(c.cfg.Clock.Now().Add(contentionLasts)))
}

func (c *contended) has(key object.Key, now vclock.Time) bool {
	return int64(now) < c.place(key).Load()
}
