package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
)

// backlogPause is how long an update waits for a fold before it tries again.
const backlogPause = 20 * time.Millisecond

// An Update changes the value of a data type.
type Update struct {
	Key     object.Key
	Options Options
	Op      datatype.Op
	// Context, from a Fetch of this key, is what the Op's removals drop. Without one they drop what a
	// majority read finds, and the update fails with NotPresent if that lacks one. Only sets and maps use it.
	Context string
	// IdempotencyKey makes the update count once, however often it is repeated, through whichever node.
	IdempotencyKey string
	// Repeatable does as much for an update without an IdempotencyKey, but only for its repeats
	// on the same Request, which must make no other update. Unlike a key, it lets increments be joined.
	Repeatable bool
	// TTL is that of the whole value, from now on.
	TTL TTL
	// GenerateKey and ReadBack are as in Write.
	GenerateKey, ReadBack bool
}

// Updated describes an update. Like Written, it also comes with an error.
type Updated struct {
	Written
	// Fetched is what ReadBack found. It is empty if the value has since been deleted, or has expired.
	Fetched Fetched
}

// A repetition is what a Request keeps between the tries of a Repeatable update.
type repetition struct {
	idempotencyKey string
	// carrier is the write that has, or may have, stored the increment, perhaps as part of a sum.
	// Every request with a part in it repeats that very write, so the sum counts once.
	carrier *Pending
}

// Update applies an operation to the value of a data type, which it creates if need be.
func (r *Request) Update(ctx context.Context, update Update) (Updated, error) {
	return r.update(ctx, r.takeID(), update, r.ownUsage())
}

func (r *Request) update(ctx context.Context, id object.RequestID, update Update, u usage) (Updated, error) {
	s, start := r.service, time.Now()
	update.Repeatable = update.Repeatable && update.IdempotencyKey == ""
	if update.Repeatable {
		r.repetition.idempotencyKey = cmp.Or(r.repetition.idempotencyKey, id.String())
		update.IdempotencyKey = r.repetition.idempotencyKey
	}
	p, change, err := r.prepareUpdate(id, update, u)
	if err != nil {
		return Updated{Written: Written{ID: id}}, err
	}
	if p.write.Keyed {
		p.write.ID = p.keyedID(conditionText{})
	}
	if update.GenerateKey {
		p.write.Key.Name = p.write.ID.Base62()
	}
	var sloppyRead bool
	if change.Removes() && update.Context == "" {
		if sloppyRead, err = p.findContext(ctx, change); err != nil {
			return Updated{Written: Written{ID: p.write.ID, Key: p.write.Key}}, err
		}
	}
	written, err := r.writeUpdate(ctx, p, update, start)
	written.Sloppy = written.Sloppy || sloppyRead
	err = s.observeWrite(Put, written, p.write.Content, start, err)
	if err != nil || !update.ReadBack {
		return Updated{Written: written}, err
	}
	p.policy.timeout = timeLeft(start, p.policy.timeout)
	state, result, err := s.readState(ctx, p.policy.readOf(written.Key, written.ID, u), p.policy.read.Answers)
	if err != nil {
		return Updated{Written: written}, written.notReadBack("updated", err)
	}
	written.Sloppy = written.Sloppy || result.Sloppy
	return Updated{written, fetchedOf(written.Key, update.Op.Kind, state, result.Sloppy)}, nil
}

// writeUpdate has the update written alone, or as a part of a sum.
func (r *Request) writeUpdate(ctx context.Context, p *Pending, update Update, start time.Time) (Written, error) {
	if !canJoin(update) {
		defer r.service.turns.take(ctx, p.write.Key, min(longestWait, p.policy.timeout/4))()
		return p.runUpdate(ctx, start)
	}
	if update.Repeatable && r.repetition.carrier != nil {
		p.write = r.repetition.carrier.write
		return p.runUpdate(ctx, start)
	}
	written, carrier, err := r.service.increments.add(ctx, p, update.Op.Increment, start)
	if update.Repeatable && (err == nil || AsError(err).MayHaveApplied) {
		r.repetition.carrier = carrier
	}
	return written, err
}

// prepareUpdate makes the checks of a put, and then those of the operation, which becomes the put's content.
func (r *Request) prepareUpdate(id object.RequestID, update Update, u usage) (*Pending, *datatype.Update, error) {
	p, err := r.prepare(id, Put, Write{
		Key: update.Key, Options: update.Options, IdempotencyKey: update.IdempotencyKey, TTL: update.TTL,
		GenerateKey: update.GenerateKey, Content: &object.Content{MediaType: datatype.Counter.MediaType()},
	}, u)
	if err != nil {
		return nil, nil, err
	}
	kind, err := p.policy.kindIn(p.write.Key)
	if err != nil {
		return nil, nil, err
	}
	if update.Op.Kind != kind {
		return nil, nil, refuse(WrongDatatype, "the operation is for a %s, but the bucket's datatype is %s", update.Op.Kind, kind)
	}
	change, err := datatype.NewUpdate(update.Op, p.policy.precision)
	if err != nil {
		return nil, nil, badInput("%v", err)
	}
	if update.Context != "" && kind.HasContext() {
		seen, err := datatype.ParseToken(update.Context, p.write.Key)
		if err != nil {
			return nil, nil, badInput("%v; send it exactly as a read returned it", err)
		}
		change.With(seen)
	}
	p.write.Content, p.write.Agreed = change.Content(), false
	return p, change, nil
}

// findContext gives the removals of an update without a context what a read finds. A keyed update
// asks a majority of the owners for its receipt too, since its first try may be why something is missing.
//
// Its tries each read for themselves, so they may remove different things. As twins, one could be shown
// while a fold takes the other, and would then be undone. So the owners agree on one try, unless quorums are sloppy.
func (p *Pending) findContext(ctx context.Context, change *datatype.Update) (sloppy bool, err error) {
	ask := p.policy.readOf(p.write.Key, p.write.ID, p.usage)
	p.write.Agreed = p.write.Keyed && !ask.Quorums.Sloppy
	if p.write.Agreed {
		ask.Quorums.FromOwners = coordinator.Majority
	}
	ask.WantReceipt = p.write.Keyed
	state, result, err := p.service.readState(ctx, ask, ask.Quorums.Answers)
	if err != nil {
		return false, err
	}
	if missing, ok := errors.AsType[*datatype.NotPresentError](change.On(state)); ok && !result.Applied {
		return false, &Error{Kind: NotPresent, Cause: missing.Error(), Missing: missing.Field, Sloppy: result.Sloppy}
	}
	p.write.Content = change.Content()
	if result.Applied && !p.write.Agreed {
		p.repeatFirstTry(change, result)
	}
	return result.Sloppy, nil
}

// repeatFirstTry keeps a sloppy retry from dropping what was added after its first try.
func (p *Pending) repeatFirstTry(change *datatype.Update, found coordinator.Result) {
	siblings := found.Object.Siblings
	switch first := slices.IndexFunc(siblings, func(s object.Sibling) bool { return s.Stamp.Request == p.write.ID }); {
	case first >= 0:
		p.write.Content = siblings[first].Content
	case found.Replaced:
		change.With(datatype.Context{})
		p.write.Content = change.Content()
	default:
		// The first try reached an owner after that had answered, and may never reach a majority.
		p.write.Agreed = true
	}
}

// runUpdate makes the write of an update that began at start. While the value has too many to fold, it waits.
func (p *Pending) runUpdate(ctx context.Context, start time.Time) (Written, error) {
	for w := p.write; ; {
		w.Timeout = timeLeft(start, p.policy.timeout)
		written, err := p.coordinateWrite(ctx, w)
		refusal, refused := errors.AsType[*coordinator.Error](err)
		waits := refused && refusal.Reason == coordinator.Backlog && !refusal.MayHaveApplied
		if !waits || timeLeft(start, p.policy.timeout) < 2*backlogPause || !tasks.Sleep(ctx, backlogPause, nil) {
			return written, err
		}
	}
}
