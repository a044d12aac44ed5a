package mirror

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/kvd/kvd/client"
)

// claim makes the state of a new mirror. It changes nothing that exists until it has found the target fit.
func (m *mirror) claim(ctx context.Context) error {
	from, to, err := m.readProps(ctx)
	if err != nil {
		return err
	}
	m.reached = true
	if !from.changes {
		return fmt.Errorf("the source has no change feed; turn it on there with: %s", propsCommand(m.source.Bucket, client.Props{"changes": true}))
	}
	sourceCursor, err := m.source.probe(ctx, client.SinceNow)
	if err != nil {
		return err
	}
	if !to.exists {
		if err := m.createType(ctx, from); err != nil {
			return err
		}
		if from, to, err = m.readProps(ctx); err != nil {
			return err
		}
	}
	if !to.exists {
		return fmt.Errorf("a node of the target has yet to hear of the type %q; no key was changed, so try again", m.target.Bucket.Type)
	}
	if err := m.checkDistinct(ctx, sourceCursor); err != nil {
		return err
	}
	if err := m.checkEmpty(ctx); err != nil {
		return err
	}
	if err := m.equipTarget(ctx, from, to); err != nil {
		return err
	}
	targetCursor, err := m.target.probe(ctx, client.SinceNow)
	if err != nil {
		return err
	}
	m.state = &State{Source: placeOf(m.source.Bucket, sourceCursor), Target: placeOf(m.target.Bucket, targetCursor), Phase: Starting}
	return nil
}

// checkDistinct does not go by URLs, of which a cluster has many. Only the source itself takes the source's cursor.
func (m *mirror) checkDistinct(ctx context.Context, sourceCursor string) error {
	switch _, err := m.target.probe(ctx, sourceCursor); {
	case err == nil || errors.Is(err, client.ErrGone):
		return fmt.Errorf("the target is the source: both are the bucket %s of one cluster", m.source.Bucket)
	case hasStatus(err, http.StatusBadRequest):
		return nil
	default:
		return err
	}
}

func (m *mirror) checkEmpty(ctx context.Context) error {
	if m.cfg.Force {
		return nil
	}
	for key, err := range m.target.Client.Keys(ctx, client.KeyQuery{Bucket: m.target.Bucket}) {
		if err != nil {
			return m.target.blame(err)
		}
		return fmt.Errorf("the target holds keys of its own, such as %s; nothing was changed\n"+
			"to resume a mirror, name its state file; to overwrite those keys, and delete all that the source lacks, pass --force", key)
	}
	return nil
}

const ownStateFile = "each mirror needs a state file of its own"

func (m *mirror) checkNames() error {
	if from, to := m.state.Source.bucket(), m.state.Target.bucket(); from != m.source.Bucket || to != m.target.Bucket {
		return fmt.Errorf("the state is that of another mirror, from the bucket %s to %s; %s", from, to, ownStateFile)
	}
	return nil
}

var errSourceLost = errors.New("the source may have lost writes, by a forced removal or by going back to old copies, and the target may have the only copy of them\n" +
	"copy back what you need; then, to make the target equal to the source again, remove the state file and pass --force")

func sourceLost(err error) bool {
	_, onTarget := errors.AsType[TargetError](err)
	return errors.Is(err, client.ErrLostWrites) && !onTarget
}

// checkCursors finds out whether the state is of these very clusters, and whether their feeds can go on from it.
// A source that was replaced by an empty cluster thus stops the mirror, and does not empty the target. Nor does one that has lost writes.
func (m *mirror) checkCursors(ctx context.Context) error {
	var gap error
	for _, s := range []side{m.source, m.target} {
		switch _, err := s.probe(ctx, m.place(s).Cursor); {
		case errors.Is(err, client.ErrGone) && !sourceLost(err):
			gap = err
		case hasStatus(err, http.StatusBadRequest):
			return fmt.Errorf("the state is that of another mirror, or %s is another cluster than it was; %s\n%w", s, ownStateFile, err)
		case err != nil:
			return err
		}
	}
	if gap != nil && m.state.Phase != Starting {
		// The source's feed now brings the keys that the target lacks, and the target's those that the source no longer has.
		m.state.Phase = Starting
		m.notef("Comparing every key afresh, since a feed has a gap (%v).", gap)
	}
	return nil
}

// probe returns the cursor of one short step of the feed, whose events it drops.
func (s side) probe(ctx context.Context, since string) (cursor string, _ error) {
	for changes, err := range s.Client.Watch(ctx, s.Bucket, client.WatchOptions{Since: since, PageSize: 1}) {
		return changes.Cursor, s.blame(err)
	}
	return "", ctx.Err()
}
