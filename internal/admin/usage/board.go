package usage

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
)

// boardSize is how many requests a board holds.
const boardSize = 64

// A board keeps the requests with the highest scores, and only one for each ID.
type board struct {
	// floor is the score that a request must beat, which is 0 until the board is full. Most requests look at nothing else.
	floor atomic.Int64

	mu sync.Mutex
	// These are in step.
	ids      []uint64
	scores   []int64
	requests []wire.Served
}

func (b *board) offer(id uint64, score int64, o *service.Observation, failed bool) {
	if score <= b.floor.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.ids, id)
	switch {
	case i >= 0:
	case len(b.ids) < boardSize:
		i = len(b.ids)
		b.ids, b.scores, b.requests = append(b.ids, id), append(b.scores, 0), append(b.requests, wire.Served{})
	default:
		i = slices.Index(b.scores, b.floor.Load())
	}
	if score <= b.scores[i] {
		return
	}
	// A name may be a part of a large request, which must not stay in memory for its sake.
	key := object.Key{Type: strings.Clone(o.Key.Type), Bucket: strings.Clone(o.Key.Bucket), Name: strings.Clone(o.Key.Name)}
	b.ids[i], b.scores[i] = id, score
	b.requests[i] = wire.Served{Key: key, Operation: string(o.Verb), Request: o.ID, Began: o.Began.UnixNano(), Took: o.Took, Bytes: int64(o.Bytes), Failed: failed}
	if len(b.ids) == boardSize {
		b.floor.Store(slices.Min(b.scores))
	}
}

func (b *board) list(node string) []wire.Served {
	b.mu.Lock()
	defer b.mu.Unlock()
	requests := slices.Clone(b.requests)
	for i := range requests {
		requests[i].Node = node
	}
	return requests
}
