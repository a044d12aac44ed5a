// Package service holds the rules that every client's request must pass, whatever
// protocol brought it: rights, limits, admission, bucket properties, quorums, request
// IDs, expiry, conditions, batches and paging. It keeps no data of its own.
//
// A protocol authenticates its client, has the request admitted, and makes one call:
//
//	token, err := s.Authenticate(ctx, secret)
//	r, err := s.Admit(ctx, service.Caller{Token: token}, service.Data)
//	defer r.Release()
//	found, err := r.Get(ctx, service.Read{Key: key})
//
// Code in the node's own process skips the first step, and is admitted as Trusted.
// Every error is an *Error, except those that a caller's own callback returned.
//
// The service does not copy values. A caller must not modify the bytes that it gave to a
// write, which a slow replica may still be sent after the call has returned, nor those
// that a read returned, which storage's cache may share.
package service

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

const defaultMaxValueBytes = 16 << 20

// Config is what a Service runs on. Only MaxValueBytes and Log may be left out.
type Config struct {
	Coordinator Coordinator
	Cluster     Cluster
	Gate        Gate
	// Observe is told of each call to the coordinator, once it has ended.
	Observe func(Observation)
	// MaxValueBytes is the largest value that a write may carry; 0 means 16 MiB.
	// Each copy of a value is held in memory whole on its way through a node.
	MaxValueBytes int64
	Log           *slog.Logger
}

// A Coordinator runs requests against the replicas. In a node it is a
// *coordinator.Coordinator. Its errors are of type *coordinator.Error.
type Coordinator interface {
	Get(ctx context.Context, read coordinator.Read) (coordinator.Result, error)
	Put(ctx context.Context, write coordinator.Write) (coordinator.Ack, error)
	PutAll(ctx context.Context, writes []coordinator.Write, done func(i int, ack coordinator.Ack, err error))
	Query(ctx context.Context, query coordinator.Query) (coordinator.Page, error)
	Changes(ctx context.Context, follow coordinator.Follow) (coordinator.Step, error)
}

// A Cluster is the node's view of the cluster state. In a node it is an *admin.Admin,
// which has Ready from the lifecycle.Member that it embeds. Ready, Replicas, Props and
// Authenticate are called for every request, and must be quick.
type Cluster interface {
	// Ready returns nil when the node is able to serve its cluster's data.
	Ready() error
	// Replicas returns the cluster's number of copies.
	Replicas() int
	// Locate names those of a key's owners that seem up, and the fallbacks for the others.
	Locate(key object.Key) (partition ring.Partition, owners, fallbacks []string)
	// Props returns the overrides stored for a bucket or a type, which the caller
	// must not modify, and whether the scope exists. It may exist with none.
	Props(scope ring.Scope) (map[string]string, bool)
	// Scopes lists those that exist, each type before its buckets.
	Scopes() []ring.Scope
	// UpdateProps has the cluster agree on what update returns; a nil map deletes
	// the scope. It may call update more than once, and returns its error as is.
	// An error with a method Refused() says that the change was refused for good.
	UpdateProps(ctx context.Context, scope ring.Scope, update func(old map[string]string) (map[string]string, error)) error
	// Drop returns once no majority serves the keys that a bucket or a type has had. Its errors are as UpdateProps's.
	Drop(ctx context.Context, scope ring.Scope, id ring.DropID) error
	// Authenticate returns the token that has a secret, which is empty if the
	// client sent none. An error says that the node cannot tell.
	Authenticate(ctx context.Context, secret string) (token auth.Token, known bool, err error)
}

// A Gate lets the node turn away calls to the coordinator, and wait for those in progress,
// when it stops or joins another cluster. Each Enter that succeeds is followed by a Leave.
type Gate interface {
	Enter() error
	Leave()
	// Closing returns a channel that is closed when the node next stops being ready, for a call that waits.
	Closing() <-chan struct{}
}

// A Service serves the requests that reach one node. It is safe for concurrent use.
type Service struct {
	cfg        Config
	admission  admission
	increments increments
	turns      turns
}

// New returns a service. It has no goroutines of its own.
func New(cfg Config) *Service {
	cfg.MaxValueBytes = cmp.Or(cfg.MaxValueBytes, defaultMaxValueBytes)
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	return &Service{
		cfg: cfg, admission: newAdmission(cfg.MaxValueBytes),
		increments: increments{next: map[counterWrite]*sum{}}, turns: turns{byKey: map[object.Key]*line{}},
	}
}

// MaxValueBytes returns the size of the largest value that a write may carry.
func (s *Service) MaxValueBytes() int64 { return s.cfg.MaxValueBytes }

// A Caller says who makes a request.
type Caller struct {
	Token auth.Token
	// ID names the request in logs, and as a vtag. If it is zero, one is drawn at random.
	// A write with an idempotency key gets another, which is derived from the write.
	ID object.RequestID
}

// Trusted is a caller in the node's own process, which has every right.
var Trusted = Caller{Token: auth.Everything}

// A Request is a client's request that has been admitted. It is not safe for concurrent use.
type Request struct {
	service    *Service
	caller     Caller
	ticket     ticket
	repetition repetition
}

// takeID returns the caller's ID only once, since two writes with one ID would count as one.
func (r *Request) takeID() object.RequestID {
	id := r.caller.ID
	r.caller.ID = object.RequestID{}
	if id == (object.RequestID{}) {
		return NewID()
	}
	return id
}

// KeyOf returns a key as it is stored, where the default type has no name.
func KeyOf(bucketType, bucket, name string) object.Key {
	return object.Key{Type: storedType(bucketType), Bucket: bucket, Name: name}
}

func storedType(name string) string {
	if name == auth.DefaultType {
		return ""
	}
	return name
}
