package coordinator

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
)

// A fold replaces the updates of a data type with a snapshot. It is an agreed write, whose content the
// proposer makes from what it has judged. Two folds that did not see each other would count an update twice.

const foldTimeout = 5 * time.Second

// folds holds the keys that this node is having folded, and whether each is due again.
type folds struct {
	mu    sync.Mutex
	again map[object.Key]bool
}

// foldSoon has a key folded in the background. If that fails, the key's next update tries again.
func (c *Coordinator) foldSoon(key object.Key) {
	c.folds.mu.Lock()
	defer c.folds.mu.Unlock()
	_, running := c.folds.again[key]
	c.folds.again[key] = running
	if !running {
		c.cfg.Tasks.Go(func(ctx context.Context) {
			for more := true; more; {
				more = c.folds.end(key, c.fold(ctx, key) == nil)
			}
		})
	}
}

// end reports whether another fold must follow.
func (f *folds) end(key object.Key, succeeded bool) (more bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	more, f.again[key] = succeeded && f.again[key], false
	if !more {
		delete(f.again, key)
	}
	return more
}

func (c *Coordinator) fold(ctx context.Context, key object.Key) error {
	deadline := time.Now().Add(foldTimeout)
	began, err := c.begin(ctx, deadline)
	if err != nil {
		return err
	}
	defer c.cfg.Clock.End(began)
	w := Write{Key: key, Condition: &object.Condition{}}
	binary.BigEndian.PutUint64(w.ID[:8], c.cfg.Random.Uint64())
	binary.BigEndian.PutUint64(w.ID[8:], c.cfg.Random.Uint64())
	p := newConditionalPut(w, began)
	p.ask.Fold = true
	if _, err := c.putIf(ctx, p, deadline); err != nil && p.err.Reason != NotFound {
		return err
	}
	return nil
}

// collapsed returns an object as an ordinary read shows it. If a data type's value is damaged, that is its parts.
func collapsed(o object.Object) object.Object {
	o, _ = datatype.Collapse(o)
	return o
}
