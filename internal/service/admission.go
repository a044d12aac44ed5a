package service

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// Limits on all the requests in flight.
const (
	MaxDataRequests  = 4096
	MaxQueries       = 256 // of those; each holds a page from every member
	MaxBytesInFlight = 256 << 20

	maxAdminRequests = 64
	maxAdminBytes    = maxAdminRequests * 64 << 10
)

// A Class says how a request is admitted.
type Class uint8

const (
	// Data is a request for objects, queries or properties. It needs a node that is ready.
	Data Class = iota
	// Admin has a lane of its own, so that an overloaded node can still be managed.
	Admin
)

type admission struct {
	data, admin lane
	queries     *semaphore.Weighted
}

// A lane bounds one class of requests. It refuses the excess and queues nothing.
type lane struct {
	requests, bytes *semaphore.Weighted
}

// A ticket is what one request has taken from its lane.
type ticket struct {
	lane  lane
	bytes int64
}

func newAdmission(maxValueBytes int64) admission {
	return admission{
		data:    lane{semaphore.NewWeighted(MaxDataRequests), semaphore.NewWeighted(max(MaxBytesInFlight, 2*maxValueBytes))},
		admin:   lane{semaphore.NewWeighted(maxAdminRequests), semaphore.NewWeighted(maxAdminBytes)},
		queries: semaphore.NewWeighted(MaxQueries),
	}
}

func overloaded(what string) error {
	return refuse(Overloaded, "this node has too many %s in flight; try again shortly", what)
}

// Admit gives a request its place. The caller must Release it once it has sent its answer.
func (s *Service) Admit(_ context.Context, caller Caller, class Class) (*Request, error) {
	l := s.admission.admin
	if class == Data {
		// Without the cluster's state the node would take a known type for a
		// missing one, and a sibling bucket for last-write-wins.
		if err := s.cfg.Cluster.Ready(); err != nil {
			return nil, NotReady(err)
		}
		l = s.admission.data
	}
	if !l.requests.TryAcquire(1) {
		return nil, overloaded("requests")
	}
	return &Request{service: s, caller: caller, ticket: ticket{lane: l}}, nil
}

// Release gives back all that the request holds.
func (r *Request) Release() {
	r.ticket.lane.bytes.Release(r.ticket.bytes)
	r.ticket.lane.requests.Release(1)
}

// Hold counts bytes against the node's memory until the request is released.
// A protocol calls it before it makes room for what the client is sending.
func (r *Request) Hold(bytes int64) error {
	if !r.ticket.lane.bytes.TryAcquire(bytes) {
		return overloaded("bytes of request bodies")
	}
	r.ticket.bytes += bytes
	return nil
}

// admitWorker reports whether a batch may start one more worker, which counts as a request.
func (r *Request) admitWorker() bool { return r.ticket.lane.requests.TryAcquire(1) }
func (r *Request) releaseWorker()    { r.ticket.lane.requests.Release(1) }

func (r *Request) admitQuery() error {
	if !r.service.admission.queries.TryAcquire(1) {
		return overloaded("queries")
	}
	return nil
}

func (r *Request) releaseQuery() { r.service.admission.queries.Release(1) }
