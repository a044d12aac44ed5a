package service

import (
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
	// Fence is set if a conditional write has succeeded. It is greater than that of every earlier one to the key.
	Fence int64
	// Found is what ReadBack found. It has no value if that has since been deleted, or has expired.
	Found Found
}

// notReadBack is the error of a write that has succeeded, and whose read has not.
func (w Written) notReadBack(done string, err error) error {
	cause := "the value was " + done + ", but could not be read back: " + err.Error()
	return &Error{Kind: Unavailable, Cause: cause, MayHaveApplied: true, Chain: w.Chain, Sloppy: w.Sloppy}
}

// Commit gives a prepared put its value, runs it, and reads the key back if that was asked for.
func (p *Pending) Commit(ctx context.Context, value []byte) (Written, error) {
	s, content := p.service, p.write.Content
	if err := p.takeValue(value); err != nil {
		return Written{ID: p.write.ID}, err
	}
	began := time.Now()
	written, err := p.run(ctx)
	written.ContentType = content.ContentType()
	if err != nil || !p.readBack {
		return written, err
	}
	p.policy.timeout = timeLeft(began, p.policy.timeout)
	result, err := s.coordinateRead(ctx, p.policy.readOf(written.Key, written.ID, p.usage))
	if err != nil {
		return written, written.notReadBack("stored", err)
	}
	written.Found, written.Sloppy = foundOf(written.Key, result), written.Sloppy || result.Sloppy
	return written, nil
}

func (p *Pending) takeValue(value []byte) error {
	if limit := p.service.cfg.MaxValueBytes; int64(len(value)) > limit {
		return refuse(TooLarge, "the value has %d bytes; the limit is %d", len(value), limit)
	}
	p.write.Content.Value = value
	return p.takeDatatype()
}

// run carries out a put or a delete, and reports it to the metrics. A write with an
// idempotency key first gets its ID, which is a hash of the whole request.
func (p *Pending) run(ctx context.Context) (Written, error) {
	w, start := p.write, time.Now()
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
		written, err = p.coordinateWrite(ctx, w)
	}
	return written, p.service.observeWrite(p.verb, written, w.Content, start, err)
}

func (s *Service) observeWrite(verb Verb, written Written, content *object.Content, start time.Time, err error) error {
	o := Observation{Verb: verb, Key: written.Key, ID: written.ID, Bytes: content.Size(), Sloppy: written.Sloppy, Hops: len(written.Chain) - 1}
	return s.observe(o, start, err)
}

// finishVersion1 honours a receipt that was stored in format version 1, under an ID
// hashed from the client's own spelling of the condition. It is done unless it is sure
// that there is no such receipt.
//
// The coordinator looks for a receipt before it judges a condition. So a write under the old
// ID, with a condition that never holds, succeeds if an earlier try did, and else changes nothing.
func (p *Pending) finishVersion1(ctx context.Context, spelled conditionText) (written Written, done bool, err error) {
	w := p.write
	w.ID, w.Condition = p.keyedID(spelled), &object.Condition{Match: []string{""}}
	written, err = p.coordinateWrite(ctx, w)
	return written, err == nil || AsError(err).Kind != ConditionFailed, err
}

// coordinateWrite makes one call to the coordinator. It names a generated key after
// the write's ID, so that a keyed retry gets the same one.
func (p *Pending) coordinateWrite(ctx context.Context, w coordinator.Write) (Written, error) {
	if w.Key.Name == "" {
		w.Key.Name = w.ID.Base62()
	}
	ack, err := callCoordinator(ctx, p.service, p.verb, w.ID, p.service.cfg.Coordinator.Put, w)
	return writtenOf(&w, ack), err
}

func writtenOf(w *coordinator.Write, ack coordinator.Ack) Written {
	return Written{ID: w.ID, Key: w.Key, Chain: ack.Chain, Sloppy: ack.Sloppy, Fence: int64(ack.Fence)}
}
