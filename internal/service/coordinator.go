package service

import (
	"context"
	"log/slog"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/object"
)

// A Verb is what an operation does.
type Verb string

// The verbs. A batch takes all but Scan and Watch, which are one step of a query and of a feed.
const (
	Get    Verb = "get"
	Put    Verb = "put"
	Delete Verb = "delete"
	Scan   Verb = "query"
	Watch  Verb = "watch"
)

// An Observation describes one call to the coordinator, for the metrics and for the lists of what stands out.
type Observation struct {
	Verb Verb
	// Key has no name in a query, and no bucket either in a listing of buckets.
	Key   object.Key
	ID    object.RequestID
	Began time.Time
	Took  time.Duration
	// Bytes is the size of the values and metadata that were written or found.
	Bytes int
	// Err is nil if the call succeeded.
	Err    *Error
	Sloppy bool
	// Siblings is how many values a get found, and Hops how often a write was forwarded.
	Siblings, Hops int
}

func (s *Service) trace(ctx context.Context, verb Verb, id object.RequestID) {
	if s.cfg.Log.Enabled(ctx, slog.LevelDebug) {
		s.cfg.Log.Debug(string(verb), "request", id.String())
	}
}

// callCoordinator logs a call to the coordinator, and holds the gate open for it.
func callCoordinator[In, Out any](ctx context.Context, s *Service, verb Verb, id object.RequestID, call func(context.Context, In) (Out, error), in In) (out Out, err error) {
	s.trace(ctx, verb, id)
	if err := s.cfg.Gate.Enter(); err != nil {
		return out, refuse(Unavailable, "%v", err)
	}
	defer s.cfg.Gate.Leave()
	return call(ctx, in)
}

// coordinatePuts is callCoordinator for many puts, and reports each to the metrics.
func (s *Service) coordinatePuts(ctx context.Context, writes []coordinator.Write, done func(i int, written Written, err error)) {
	start := time.Now()
	end := func(i int, ack coordinator.Ack, err error) {
		written := writtenOf(&writes[i], ack)
		done(i, written, s.observeWrite(Put, written, writes[i].Content, start, err))
	}
	for i := range writes {
		s.trace(ctx, Put, writes[i].ID)
	}
	if err := s.cfg.Gate.Enter(); err != nil {
		for i := range writes {
			end(i, coordinator.Ack{}, refuse(Unavailable, "%v", err))
		}
		return
	}
	defer s.cfg.Gate.Leave()
	s.cfg.Coordinator.PutAll(ctx, writes, end)
}

// observe reports a call that began at start, and returns its error with a kind.
func (s *Service) observe(o Observation, start time.Time, err error) error {
	o.Began, o.Took = start, time.Since(start)
	if err != nil {
		o.Err = AsError(err)
		err = o.Err
	}
	s.cfg.Observe(o)
	return err
}

// A usage says how one operation shares the node with the others.
type usage struct {
	// bulk marks a part of a batch.
	bulk bool
	// memory is made to hold what the values that the operation reads take.
	memory *budget.Reservation
}

// ownUsage is that of an operation which is the whole request, and so no part of a batch.
func (r *Request) ownUsage() usage { return usage{memory: &r.ticket.memory} }

func (p policy) readOf(key object.Key, id object.RequestID, u usage) coordinator.Read {
	return coordinator.Read{Key: key, ID: id, Quorums: p.read, Newest: p.lastWriteWins, Timeout: p.timeout, Bulk: u.bulk, Memory: u.memory}
}

func (s *Service) coordinateRead(ctx context.Context, read coordinator.Read) (coordinator.Result, error) {
	start := time.Now()
	result, err := callCoordinator(ctx, s, Get, read.ID, s.cfg.Coordinator.Get, read)
	o := Observation{Verb: Get, Key: read.Key, ID: read.ID, Bytes: result.Object.Size(), Sloppy: result.Sloppy, Siblings: len(result.Values)}
	return result, s.observe(o, start, err)
}

func (s *Service) coordinateQuery(ctx context.Context, q coordinator.Query, started bool) (coordinator.Page, error) {
	start, o := time.Now(), Observation{Verb: Scan, Key: object.Key{Type: q.Type, Bucket: q.Bucket}, ID: q.ID}
	if err := s.admitStep(ctx, q.Timeout, started); err != nil {
		return coordinator.Page{}, s.observe(o, start, err)
	}
	defer s.releaseStep()
	page, err := callCoordinator(ctx, s, Scan, q.ID, s.cfg.Coordinator.Query, q)
	return page, s.observe(o, start, err)
}
