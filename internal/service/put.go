package service

import (
	"cmp"
	"context"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object"
)

// Written describes a write. It also comes with an error, as far as it is known
// by then, so that a client whose outcome is unknown can look for its value.
type Written struct {
	ID  object.RequestID
	Key object.Key
	// ContentType is that of a put's value, in normal form.
	ContentType string
	// Chain holds the names of the nodes that the write passed, origin first.
	Chain []string
	// Sloppy says that a fallback counted toward a quorum, or that the write is provisional.
	Sloppy bool
	// Found is what ReadBack found. It has no value if that has since been deleted, or has expired.
	Found Found
}

// Put stores a value.
func (r *Request) Put(ctx context.Context, w Write) (Written, error) {
	return r.write(ctx, r.takeID(), Put, w, r.single())
}

// Delete removes what the write's context covers. Without a context it removes
// what a read finds, and fails with NotFound if that is no value.
func (r *Request) Delete(ctx context.Context, w Write) (Written, error) {
	return r.write(ctx, r.takeID(), Delete, w, r.single())
}

func (r *Request) write(ctx context.Context, id object.RequestID, verb Verb, w Write, u usage) (Written, error) {
	p, err := r.prepare(id, verb, w, u)
	switch {
	case err != nil:
		return Written{ID: id}, err
	case verb == Put:
		return p.Commit(ctx, w.Content.Value)
	default:
		return p.commit(ctx)
	}
}

// Commit stores a prepared put, with this value.
func (p *Pending) Commit(ctx context.Context, value []byte) (Written, error) {
	s, content := p.service, p.write.Content
	if int64(len(value)) > s.cfg.MaxValueBytes {
		return Written{ID: p.write.ID}, refuse(TooLarge, "the value has %d bytes; the limit is %d", len(value), s.cfg.MaxValueBytes)
	}
	content.Value = value
	began := time.Now()
	written, err := p.commit(ctx)
	written.ContentType = content.ContentType()
	if err != nil || !p.readBack {
		return written, err
	}
	p.policy.timeout = timeLeft(began, p.policy.timeout)
	result, err := s.storeGet(ctx, written.Key, written.ID, p.policy, p.usage)
	if err != nil {
		cause := "the value was stored, but could not be read back: " + err.Error()
		return written, &Error{Kind: Unavailable, Cause: cause, MayHaveApplied: true, Chain: written.Chain, Sloppy: written.Sloppy}
	}
	written.Found, written.Sloppy = foundOf(written.Key, result), written.Sloppy || result.Sloppy
	return written, nil
}

// commit settles the write's ID, now that the whole request is known, and hands it to the Store.
func (p *Pending) commit(ctx context.Context) (Written, error) {
	s, w, start := p.service, p.write, time.Now()
	var unmet error // says which part of the condition did not hold
	if p.condition.isSet() {
		w.Condition = func(found coordinator.Result) bool {
			unmet = p.condition.check(found, p.write.Context)
			return unmet == nil
		}
	}
	var written Written
	var done bool
	var err error
	if w.Keyed {
		canonical := p.condition.canonical()
		w.ID = p.keyedID(canonical)
		spelling := p.condition.Spelling
		if spelling != (Spelling{}) && spelling != canonical.Spelling {
			written, done, err = p.finishVersion1(ctx, conditionText{spelling, canonical.version})
			w.Timeout = timeLeft(start, w.Timeout)
		}
	}
	if !done {
		written, err = p.store(ctx, w)
	}
	err = s.observe(Observation{Verb: p.verb, Sloppy: written.Sloppy, Hops: len(written.Chain) - 1}, start, err)
	return written, cmp.Or(unmet, err)
}

// finishVersion1 honours a receipt that was stored in format version 1, under an ID
// hashed from the client's own spelling of the condition. It is done unless it is sure
// that there is no such receipt.
//
// The coordinator looks for a receipt before it judges a condition. So a write under the old
// ID, with a condition that never holds, succeeds if an earlier try did, and else changes nothing.
func (p *Pending) finishVersion1(ctx context.Context, spelled conditionText) (written Written, done bool, err error) {
	w := p.write
	w.ID, w.Condition = p.keyedID(spelled), func(coordinator.Result) bool { return false }
	written, err = p.store(ctx, w)
	return written, err == nil || AsError(err).Kind != ConditionFailed, err
}

// store names a generated key after the write's ID, so that a keyed retry gets the same one.
func (p *Pending) store(ctx context.Context, w coordinator.Write) (Written, error) {
	if w.Key.Name == "" {
		w.Key.Name = base62(w.ID)
	}
	ack, err := callStore(ctx, p.service, p.verb, w.ID, p.service.cfg.Store.Put, w)
	return Written{ID: w.ID, Key: w.Key, Chain: ack.Chain, Sloppy: ack.Sloppy}, err
}
