package mirror

import (
	"context"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/base/tasks"
)

const (
	// keysPerStep is as many as one batch takes.
	keysPerStep = 1000
	// heartbeat is how often an idle feed says that nothing has changed, and so the lag that an idle mirror shows.
	heartbeat = time.Second
	// targetRest is the pause in the target's feed once it has caught up. Nearly all of its events
	// only repeat the mirror's writes, so they may as well gather.
	targetRest = time.Second
)

// A feed lets one goroutine wait for two watches. It fetches a page only after the last has been applied.
type feed struct {
	pages   chan page
	applied chan struct{}
	// begun says that a page has been applied, and caughtUp that every change from before the first one has.
	begun, caughtUp bool
	// asOf is that of the last page that was applied.
	asOf time.Time
}

type page struct {
	client.Changes
	err error
}

func newFeed() *feed { return &feed{pages: make(chan page), applied: make(chan struct{}, 1)} }

// fetch runs until ctx ends. An error is the last page, since it is never applied.
func (f *feed) fetch(ctx context.Context, s side, since string) {
	for changes, err := range s.Client.Watch(ctx, s.Bucket, client.WatchOptions{Since: since, PageSize: keysPerStep, Heartbeat: heartbeat}) {
		select {
		case f.pages <- page{changes, s.blame(err)}:
		case <-ctx.Done():
			return
		}
		select {
		case <-f.applied:
		case <-ctx.Done():
			return
		}
		if s.isTarget && changes.CaughtUp && !tasks.Sleep(ctx, targetRest, nil) {
			return
		}
	}
}

func (f *feed) next(ctx context.Context) page {
	select {
	case p := <-f.pages:
		return p
	case <-ctx.Done():
		return page{err: ctx.Err()}
	}
}

// advance follows the applying of a page.
func (f *feed) advance(p page, at *Place) {
	at.Cursor = p.Cursor
	f.caughtUp = f.caughtUp || p.CaughtUp && (!f.begun || p.AsOf.After(f.asOf))
	f.begun, f.asOf = true, p.AsOf
	f.applied <- struct{}{}
}
