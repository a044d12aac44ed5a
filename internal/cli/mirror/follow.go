package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cli/exact"
)

const (
	// saveEvery bounds the work that is done again after a kill. An idle mirror saves only at each retryRefusedEvery.
	saveEvery         = time.Second
	retryRefusedEvery = time.Minute
)

// A pass follows both feeds until something fails. One goroutine does all its reading and writing of keys.
type pass struct {
	*mirror
	fromSource, fromTarget *feed
	recent                 recent
	// targetNow is a time that the target's clocks have passed.
	targetNow time.Time
	// overtaken says that keys have been read from the source since its next page was asked for.
	overtaken bool
	// unsaved says that events have been applied since the last save.
	unsaved bool
}

func (m *mirror) follow(ctx context.Context) error {
	var fetchers sync.WaitGroup
	defer fetchers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p := &pass{mirror: m, fromSource: newFeed(), fromTarget: newFeed()}
	sourceSince, targetSince := m.state.Source.Cursor, m.state.Target.Cursor
	if m.state.Phase == Starting {
		sourceSince, targetSince = "", ""
	}
	fetchers.Go(func() { p.fromSource.fetch(ctx, m.source, sourceSince) })
	fetchers.Go(func() { p.fromTarget.fetch(ctx, m.target, targetSince) })
	if err := p.begin(ctx); err != nil {
		return err
	}
	return p.loop(ctx)
}

// begin touches no key until both feeds have answered. A feed that begins with every key that
// exists need not tell of one that was deleted before, so a key compared earlier could go unnoticed.
func (p *pass) begin(ctx context.Context) error {
	first, second := p.fromSource.next(ctx), p.fromTarget.next(ctx)
	if err := cmp.Or(first.err, second.err); err != nil {
		return err
	}
	if err := p.refit(ctx); err != nil { // a mode may have changed just before the feeds began
		return err
	}
	if err := p.copy(ctx, first); err != nil {
		return err
	}
	if err := p.check(ctx, second); err != nil {
		return err
	}
	if p.state.Phase == Starting {
		p.state.Phase, p.unsaved = Comparing, true
	}
	return p.retryRefused(ctx)
}

func (p *pass) loop(ctx context.Context) (err error) {
	refused := time.NewTicker(retryRefusedEvery)
	defer refused.Stop()
	p.status.Failure = nil
	for err == nil {
		if err := p.record(); err != nil {
			return err
		}
		if p.cfg.Once && p.fromSource.caughtUp && p.fromTarget.caughtUp {
			return p.verdict()
		}
		select {
		case changes := <-p.fromSource.pages:
			err = p.copy(ctx, changes)
		case changes := <-p.fromTarget.pages:
			err = p.check(ctx, changes)
		case <-refused.C:
			err, p.unsaved = p.retryRefused(ctx), true
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// record reports the progress, and saves it if that is due.
func (p *pass) record() error {
	if p.state.Phase == Comparing && p.fromSource.caughtUp && p.fromTarget.caughtUp {
		p.state.Phase, p.unsaved = Following, true
	}
	if p.state.Phase == Following && p.fromSource.asOf.After(p.state.AsOf) {
		p.state.AsOf = p.fromSource.asOf
	}
	p.report()
	if !p.unsaved || time.Since(p.savedAt) < saveEvery {
		return nil
	}
	p.unsaved = false
	return p.save()
}

func (p *pass) verdict() error {
	if n := len(p.state.Refused); n > 0 {
		return fmt.Errorf("the target refuses %d of the keys (see above); it has the others", n)
	}
	return nil
}

// copy applies a page of the source's feed.
func (p *pass) copy(ctx context.Context, changes page) (err error) {
	if changes.err != nil {
		return changes.err
	}
	var wanted []wish
	var names []string
	for _, e := range changes.Events {
		wanted, names = append(wanted, wish{e.Key.Name, e.Values}), append(names, e.Key.Name)
	}
	if p.overtaken { // the page may be older than what has been written since, and must not take the target back
		err = p.reread(ctx, names, copying)
	} else {
		err = p.grant(ctx, wanted, copying)
	}
	if err != nil {
		return err
	}
	p.overtaken, p.unsaved = false, p.unsaved || len(changes.Events) > 0
	p.fromSource.advance(changes, &p.state.Source)
	return nil
}

// check applies a page of the target's feed. An event that shows what the mirror has just written needs no call.
func (p *pass) check(ctx context.Context, changes page) error {
	if changes.err != nil {
		return changes.err
	}
	var differing []wish
	var unknown []string
	for _, e := range changes.Events {
		switch values, known := p.recent.get(e.Key.Name); {
		case slices.Contains(p.state.Refused, api.Bytes(e.Key.Name)): // each try may store some of its siblings, and so would set off the next
		case !known:
			unknown = append(unknown, e.Key.Name)
		case !exact.Same(e.Values, values):
			differing = append(differing, wish{e.Key.Name, values})
		}
	}
	p.targetNow = changes.AsOf
	if err := p.grant(ctx, differing, repairing); err != nil {
		return err
	}
	if err := p.reread(ctx, unknown, repairing); err != nil {
		return err
	}
	p.unsaved = p.unsaved || len(changes.Events) > 0
	p.fromTarget.advance(changes, &p.state.Target)
	return nil
}
