package membership

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
)

// A node stores its state as a snapshot, and a log of the deltas that have followed it.
// Once the log outweighs the snapshot, a new snapshot replaces both, so on average a
// change writes a constant multiple of its own size. Every write is one batch, and
// a crash therefore leaves either the state before it or the state after it.

const (
	// minLogBytes spares a small state frequent snapshots.
	minLogBytes = 64 << 10
	// logRowBytes is charged for each row of the log, which keeps a start from reading very many.
	logRowBytes = 512
)

// logHead says where the log ends. Rows beyond that are from before the snapshot, and get overwritten.
type logHead struct {
	Rows int
	// Room is how many more bytes the log may take.
	Room int
}

func logRow(i int) meta.Name { return meta.StateLog + meta.Name("/"+strconv.Itoa(i)) }

// Load returns the state that a node has stored, or nil if it has never been in a cluster.
func Load(db *storage.DB) (*ring.State, error) {
	state, err1 := meta.Load[*ring.State](db, meta.State)
	head, err2 := meta.Load[logHead](db, meta.StateLog)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	for i := range head.Rows {
		delta, err := meta.Load[ring.Delta](db, logRow(i))
		if err != nil {
			return nil, err
		}
		state, err = state.Apply(&delta)
		if err != nil {
			return nil, fmt.Errorf("cannot read the node's %s record: %w", logRow(i), err)
		}
	}
	return state, nil
}

// Save durably replaces whatever state a node has stored by a snapshot of another.
func Save(ctx context.Context, db *storage.DB, state *ring.State) error {
	var b storage.Batch
	size := meta.Set(&b, meta.State, state)
	return writeWithHead(ctx, db, &b, logHead{Room: max(size, minLogBytes)})
}

// saveAfter durably replaces prev, which is the stored state or nil, by next.
func saveAfter(ctx context.Context, db *storage.DB, prev, next *ring.State) error {
	head, err := meta.Load[logHead](db, meta.StateLog)
	if err != nil {
		return err
	}
	var delta *ring.Delta
	if prev != nil && prev.Cluster() == next.Cluster() && head.Room > 0 {
		delta = next.Since(prev.Epoch())
	}
	if delta == nil {
		return Save(ctx, db, next)
	}
	// The next start must be able to replay the delta, even if prev came from another history than next.
	if _, err := prev.Apply(delta); err != nil {
		return Save(ctx, db, next)
	}
	var b storage.Batch
	size := meta.Set(&b, logRow(head.Rows), delta)
	return writeWithHead(ctx, db, &b, logHead{Rows: head.Rows + 1, Room: head.Room - size - logRowBytes})
}

func writeWithHead(ctx context.Context, db *storage.DB, b *storage.Batch, head logHead) error {
	meta.Set(b, meta.StateLog, head)
	if err := db.Write(ctx, b); err != nil {
		return fmt.Errorf("cannot store the cluster state: %w", err)
	}
	return nil
}

// loadAcceptor also reads the record of format version 1, in which a voter accepted
// a whole state. That state may have been chosen, so it becomes a delta that holds it all.
func loadAcceptor(db *storage.DB) (acceptor, error) {
	type formatOne struct{ Accepted *struct{ State *ring.State } }
	a, err1 := meta.Load[acceptor](db, meta.Acceptor)
	old, err2 := meta.Load[formatOne](db, meta.Acceptor)
	if err := errors.Join(err1, err2); err != nil {
		return acceptor{}, err
	}
	if old.Accepted != nil && old.Accepted.State != nil {
		whole, _ := old.Accepted.State.Page(ring.Key{}, math.MaxInt)
		a.Accepted = &wire.Accept{Ballot: a.Accepted.Ballot, Delta: whole}
	}
	return a, nil
}
