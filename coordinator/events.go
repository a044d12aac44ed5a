package coordinator

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

const (
	// stepBytes is the size of values at which a step of a feed ends.
	stepBytes = 4 << 20
	// maxStepReads is how many reads a step runs at once. A reader must be able to outpace many writers.
	maxStepReads = 128
	// maxAwaited bounds a bookmark's Awaited, and so the length of a cursor.
	maxAwaited = 128
)

// An event is what has become of the news of one key.
type event struct {
	*news
	result Result
	// version is the result's.
	version uint64
	// repeat says that the reader has had this very state.
	repeat bool
	// unfit says that the step has no room for it, as values are larger than their reports said.
	unfit bool
	// unproved lists the reporters whose state the result may not include. Their rows are not passed.
	unproved []ring.NodeID
	// passable says that some report of it is not held up by an unproved row. Otherwise it would be an event in every step.
	passable bool
	err      error
}

// deliver turns the reports of a finished poll into changes, and moves each member's place over the
// rows that those account for. It also returns the members whose answers it has passed whole.
func (c *Coordinator) deliver(ctx context.Context, f Follow, from Bookmark, p *poll) (step Step, passed map[ring.NodeID]bool, err error) {
	events := firstEvents(p.news(), f.Limit)
	if err := c.decideAll(ctx, f, from, p, events); err != nil {
		return step, nil, err
	}
	decided := make(map[string]*event, len(events))
	for i := range events {
		if e := &events[i]; e.err != nil {
			err = e.err
		} else if !e.unfit {
			decided[e.key.Name] = e
		}
	}
	markPassable(p, decided)
	var awaited []uint64
	for i := range events {
		if e := &events[i]; e.passable && !e.repeat {
			step.Changes = append(step.Changes, Change{e.key, e.result})
			if len(awaited) < maxAwaited && e.awaitsReports() {
				awaited = append(awaited, e.stateID(e.version))
			}
		}
	}
	if len(step.Changes) == 0 && err != nil {
		return step, nil, err
	}
	slices.SortStableFunc(step.Changes, func(a, b Change) int { return cmp.Compare(a.Context.Clock.Latest(), b.Context.Clock.Latest()) })

	step.Next, passed = from, map[ring.NodeID]bool{}
	if len(step.Changes) > 0 {
		step.Next.Awaited = awaited
	}
	step.Next.Places = make(map[ring.NodeID]wire.Place, len(p.members))
	maps.Copy(step.Next.Places, from.Places)
	for id := range p.members {
		a := p.answer(id)
		if a == nil || f.FromNow && !a.Ended() {
			continue
		}
		switch stop := slices.IndexFunc(a.Rows, func(r wire.Change) bool {
			return decided[r.Name] == nil || slices.Contains(decided[r.Name].unproved, id)
		}); {
		case stop < 0:
			step.Next.Places[id], passed[id] = a.Through, true
		case stop > 0:
			step.Next.Places[id] = wire.Place{Run: a.Through.Run, Seq: a.Rows[stop-1].Seq, Epoch: a.Through.Epoch}
		}
	}
	return step, passed, nil
}

// awaitsReports reports whether some owner has yet to report the event's version.
func (e *event) awaitsReports() bool {
	return slices.ContainsFunc(e.placement.All(), func(id ring.NodeID) bool {
		return !slices.ContainsFunc(e.reports, func(r report) bool { return r.from == id && r.version == e.version })
	})
}

func markPassable(p *poll, decided map[string]*event) {
	for id := range p.members {
		a := p.answer(id)
		for i := 0; a != nil && i < len(a.Rows); i++ {
			if e := decided[a.Rows[i].Name]; e != nil {
				if slices.Contains(e.unproved, id) {
					break
				}
				e.passable = true
			}
		}
	}
}

// firstEvents takes as much of the news as one step has room for, and at least one key.
func firstEvents(all []*news, limit int) []event {
	events, size := make([]event, 0, min(len(all), limit)), 0
	for _, n := range all {
		size += n.size()
		if len(events) == limit || size > stepBytes && len(events) > 0 {
			break
		}
		events = append(events, event{news: n})
	}
	return events
}

func (c *Coordinator) decideAll(ctx context.Context, f Follow, from Bookmark, p *poll, events []event) error {
	if len(events) == 0 {
		return nil
	}
	if err := c.deciding.Acquire(ctx, 1); err != nil {
		return &Error{Reason: Overloaded, Cause: "this node is serving too many readers of changes"}
	}
	defer c.deciding.Release(1)
	var reads errgroup.Group
	reads.SetLimit(maxStepReads)
	// A report may be of an old version. The first key always has room, so that the step gets on.
	var excess atomic.Int64
	for i := range events {
		e := &events[i]
		if e.repeat = from.awaited(e.news); e.repeat {
			continue
		}
		if e.unfit = excess.Load() > stepBytes; !e.unfit && !c.decideByOwnCopy(ctx, f, from, p, e) {
			reads.Go(func() error {
				c.decideByRead(ctx, f, from, e)
				grown := int64(object.Object{Siblings: e.result.Values}.Size() - e.size())
				if e.unfit = !e.repeat && grown > 0 && excess.Add(grown) > stepBytes && i > 0; e.unfit || e.repeat {
					e.result = Result{}
				}
				return e.err
			})
		}
	}
	_ = reads.Wait() // each event has its own error
	return nil
}

// decideByOwnCopy needs no message. It reports whether this node has a copy, and that is enough.
func (c *Coordinator) decideByOwnCopy(ctx context.Context, f Follow, from Bookmark, p *poll, e *event) bool {
	self := c.baseEnv.self.ID
	if !e.placement.Has(self) {
		return false
	}
	show := func(o object.Object) {
		e.result, e.version = c.resultOf(&get{found: wire.Copy{Object: o}}, Read{Key: e.key, Newest: from.Newest}), e.reports[0].version
	}
	// If the others were quicker with their syncs, they are the majority, and this node supplies only the content.
	if !e.reportedBy(self) && p.agreed(e.news, 0) {
		if o, found := c.cfg.Unsynced(e.key, budget.Small); found && e.allOf(o.Digest()) {
			show(o)
			return true
		}
	}
	own, err := c.cfg.Read(ctx, &wire.Read{Key: e.key, Request: f.ID, Epoch: p.ask.Epoch, MaxBytes: budget.Small})
	switch {
	case err != nil || !e.allOf(own.Copy.Object.Digest()):
		return false
	case from.had(self, own.Logged, own.Copy.Object):
		e.repeat = true
	case p.agreed(e.news, self):
		show(own.Copy.Object)
	default:
		return false
	}
	return true
}

// decideByRead makes a majority read that includes the reporters. Without them it could miss a write that
// only one of them has so far, and that is later acknowledged with the help of an owner which the reader does not hear.
func (c *Coordinator) decideByRead(ctx context.Context, f Follow, from Bookmark, e *event) {
	read := Read{Key: e.key, ID: f.ID, Newest: from.Newest, Quorums: ownersMajority, Timeout: f.Timeout, Bulk: true}
	for _, r := range e.reports {
		if e.placement.Has(r.from) {
			read.including = append(read.including, r.from)
		}
	}
	result, g, err := c.get(ctx, read)
	e.result, e.err = result, err
	if err != nil {
		return
	}
	e.repeat = slices.ContainsFunc(g.read.owners, func(owner *contact) bool {
		found, ok := owner.answer.(*wire.Found)
		return ok && g.objectOf(found).Equal(g.found.Object) && from.had(owner.id, found.Logged, g.found.Object)
	})
	e.version = g.found.Object.Digest()
	e.repeat = e.repeat || slices.Contains(from.Awaited, e.stateID(e.version))
	heard := g.read.answerers()
	for _, r := range e.reports {
		if r.version != e.version && slices.Contains(read.including, r.from) && !slices.Contains(heard, r.from) {
			e.unproved = append(e.unproved, r.from)
		}
	}
}
