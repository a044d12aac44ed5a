package service

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/base/connlimit"
)

// Limits on all the requests in flight. Bulk work (batches, queries and large values) has
// limits of its own, far below the node's, so that it cannot crowd out single gets and puts.
const (
	MaxDataRequests = 4096
	MaxQueries      = 256 // of those; each holds one step's entries
	MaxBatches      = 256 // besides those
	// MaxBytesInFlight bounds the bodies of requests and the results of batches.
	// Single small requests may take smallRequestBytes more.
	MaxBytesInFlight  = 128 << 20
	smallRequestBytes = 64 << 20

	// So many of all batches' keys and of all queries' steps run at once; the rest wait their
	// turn. This bounds what bulk work puts ahead of a single request, on the replicas too.
	maxRunningBatchKeys = 384
	maxRunningSteps     = 8

	// maxReaders bounds the polls of change feeds, which mostly wait. Each has a connection,
	// so they are also kept to a share of the descriptors that leaves others room to connect.
	maxReaders   = 8192
	readersShare = 0.25

	maxAdminRequests = 64
	maxAdminBytes    = maxAdminRequests * 64 << 10
)

// A Class says how a request is admitted.
type Class uint8

const (
	// Data is a request for an object, a query or properties. It needs a node that is ready.
	Data Class = iota
	// Admin has a lane of its own, so that an overloaded node can still be managed.
	Admin
	// Batch is Data for a call to Request.Batch.
	Batch
	// Feed is for a call to Request.Changes. It shares neither places nor bytes with the others.
	Feed
)

// maxSingleCallBytes is the largest batch that may yet prove to be a single request.
const maxSingleCallBytes = 64 << 10

// ClassOfBatch returns the class in which to admit a batch that has yet to be read; its size
// is negative if unknown. The Go client sends most single calls as a batch of one operation.
// So a small batch starts as Data, and takes a place among the batches once it proves to have more.
func ClassOfBatch(bytes int64) Class {
	if bytes >= 0 && bytes <= maxSingleCallBytes {
		return Data
	}
	return Batch
}

type admission struct {
	lanes                     [Feed + 1]lane
	queries, steps, batchKeys *semaphore.Weighted
}

// A lane bounds one class of requests. It refuses the excess and queues nothing.
type lane struct {
	name     string
	requests *semaphore.Weighted
	// bytes counts what the requests hold. A small one may raise it to maxSmall, and any other to maxLarge.
	bytes              *atomic.Int64
	maxSmall, maxLarge int64
}

// A ticket is what one request holds.
type ticket struct {
	lane  *lane
	bytes int64
	// memory is what the result of its read takes.
	memory budget.Reservation
}

func newAdmission(maxValueBytes int64) admission {
	dataBytes, limit := new(atomic.Int64), max(MaxBytesInFlight, 2*maxValueBytes)
	return admission{
		lanes: [...]lane{
			Data:  {"requests", semaphore.NewWeighted(MaxDataRequests), dataBytes, limit + smallRequestBytes, limit},
			Batch: {"batches", semaphore.NewWeighted(MaxBatches), dataBytes, limit, limit},
			Feed:  {"readers of changes", semaphore.NewWeighted(int64(min(maxReaders, connlimit.Share(readersShare)))), new(atomic.Int64), limit, limit},
			Admin: {"requests", semaphore.NewWeighted(maxAdminRequests), new(atomic.Int64), maxAdminBytes, maxAdminBytes},
		},
		queries:   semaphore.NewWeighted(MaxQueries),
		steps:     semaphore.NewWeighted(maxRunningSteps),
		batchKeys: semaphore.NewWeighted(maxRunningBatchKeys),
	}
}

func overloaded(what string) error {
	return refuse(Overloaded, "this node has too many %s in flight; try again shortly", what)
}

// Admit gives a request its place. The caller must Release it once it has sent its answer.
func (s *Service) Admit(_ context.Context, caller Caller, class Class) (*Request, error) {
	if class != Admin {
		// Without the cluster's state the node would take a known type for a
		// missing one, and a sibling bucket for last-write-wins.
		if err := s.cfg.Cluster.Ready(); err != nil {
			return nil, NotReady(err)
		}
	}
	l := &s.admission.lanes[class]
	if !l.requests.TryAcquire(1) {
		return nil, overloaded(l.name)
	}
	return &Request{service: s, caller: caller, ticket: ticket{lane: l}}, nil
}

// admitAsBatch moves a request to the lane of batches, which shares its count of bytes with that of Data.
func (r *Request) admitAsBatch() error {
	l := &r.service.admission.lanes[Batch]
	if r.ticket.lane == l {
		return nil
	}
	if !l.requests.TryAcquire(1) {
		return overloaded(l.name)
	}
	r.ticket.lane.requests.Release(1)
	r.ticket.lane = l
	return nil
}

// Release gives back all that the request holds, including the memory of the values that it read.
func (r *Request) Release() {
	r.ticket.memory.Release()
	r.ticket.lane.bytes.Add(-r.ticket.bytes)
	r.ticket.lane.requests.Release(1)
}

// Hold counts bytes against the node's memory until the request is released.
// A protocol calls it before it makes room for what the client is sending.
func (r *Request) Hold(bytes int64) error {
	l := r.ticket.lane
	limit := l.maxSmall
	if r.ticket.bytes+bytes > budget.Small {
		limit = l.maxLarge
	}
	held := l.bytes.Add(bytes)
	if held > limit {
		l.bytes.Add(-bytes)
		return overloaded("bytes of request bodies and batch results")
	}
	r.ticket.bytes += bytes
	return nil
}

func (r *Request) admitQuery() error {
	if !r.service.admission.queries.TryAcquire(1) {
		return overloaded("queries")
	}
	return nil
}

func (r *Request) releaseQuery() { r.service.admission.queries.Release(1) }

// admitStep waits for a query's turn to take a step. Only a query that has not started is
// turned away, since one that fails in mid-stream wastes all that it has done.
func (s *Service) admitStep(ctx context.Context, timeout time.Duration, started bool) error {
	if !started {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := s.admission.steps.Acquire(ctx, 1)
	if err != nil {
		return overloaded("queries")
	}
	return nil
}

func (s *Service) releaseStep() { s.admission.steps.Release(1) }
