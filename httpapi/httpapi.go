// Package httpapi is kvd's HTTP interface: Riak's routes for objects, properties
// and queries, and batches, health checks and administration. It checks what clients
// send, turns it into calls on a Store and an Admin, and keeps no data of its own.
package httpapi

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"

	"golang.org/x/sync/semaphore"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/httpapi/page"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

// Config is what a handler serves. Store and Admin are required.
type Config struct {
	Store Store
	Admin Admin
	// Metrics answers /metrics; nil means that there are none.
	Metrics http.Handler
	// MaxValueBytes is the largest value that a write may carry; 0 means 16 MiB.
	// Each copy of a value is held in memory whole on its way through a node.
	MaxValueBytes int64
	// Log gets a debug line for each request that the node could not serve; nil discards them.
	Log *slog.Logger
}

// A Store reads, writes and queries objects. Its errors are of type *coordinator.Error.
type Store interface {
	Get(ctx context.Context, read coordinator.Read) (coordinator.Result, error)
	Put(ctx context.Context, write coordinator.Write) (coordinator.Ack, error)
	Query(ctx context.Context, query coordinator.Query) (coordinator.Page, error)
}

// An Admin knows and changes the cluster state. An error is an admin.Refusal,
// or else means that the cluster could not be reached in time.
type Admin interface {
	// Ready returns nil when the node is able to serve its cluster's data. Like
	// Replicas and Props, it is called for every object request and must be quick.
	Ready() error
	// Serving is Ready, and also fails if too few members answer for any key. It may ask them.
	Serving(ctx context.Context) error
	// Replicas returns the cluster's number of copies.
	Replicas() int
	// Props returns the overrides stored for a bucket or a type, which the caller
	// must not modify, and whether the scope exists. It may exist with none.
	Props(scope ring.Scope) (map[string]string, bool)
	// Scopes lists those that exist, each type before its buckets.
	Scopes() []ring.Scope
	// UpdateProps has the cluster agree on what update returns; a nil map deletes
	// the scope. It may call update more than once, and returns its error as is.
	UpdateProps(ctx context.Context, scope ring.Scope, update func(old map[string]string) (map[string]string, error)) error
	Status(ctx context.Context) (admin.Status, error)
	Change(ctx context.Context, change admin.Change) (admin.Plan, error)
	Inspect(ctx context.Context, key object.Key) (admin.Inspection, error)

	// Authenticate returns the token that has a secret, which is empty if the
	// client sent none. It too must be quick. An error says that the node cannot tell.
	Authenticate(ctx context.Context, secret string) (token auth.Token, known bool, err error)
	Tokens() ([]auth.Token, error)
	// CreateToken takes a token that is valid.
	CreateToken(ctx context.Context, token auth.Token) (secret string, err error)
	RevokeToken(ctx context.Context, name string) error
}

type server struct {
	Config
	router      router
	page        http.Handler
	origins     http.CrossOriginProtection
	data, admin lane
	queries     *semaphore.Weighted
}

// New returns the handler for every route.
func New(cfg Config) http.Handler {
	cfg.MaxValueBytes = cmp.Or(cfg.MaxValueBytes, defaultMaxValueBytes)
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	if cfg.Metrics == nil {
		cfg.Metrics = http.NotFoundHandler()
	}
	return &server{
		Config:  cfg,
		router:  newRouter(routes()),
		page:    page.Handler(),
		data:    newLane(maxDataRequests, max(maxBodyBytesInFlight, 2*cfg.MaxValueBytes)),
		admin:   newLane(maxAdminRequests, maxAdminRequests*maxJSONBytes),
		queries: semaphore.NewWeighted(maxQueries),
	}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{server: s, w: w, header: header{Header: w.Header()}, r: r}
	c.identify(randomID())
	c.header.set("X-Content-Type-Options", "nosniff")
	c.header.set("Cache-Control", "no-store") // without it, a cache may keep even a 404 or a listing
	if err := c.serve(); err != nil {
		c.fail(err)
	}
}
