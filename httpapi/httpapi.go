// Package httpapi is kvd's HTTP interface: Riak's routes for objects, properties
// and queries, and batches, health checks and administration. It only translates:
// a request into a call on the service or the Admin, and the result into a response.
package httpapi

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/httpapi/page"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/object"
)

// Config is what a handler serves. Service, Admin and Usage are required.
type Config struct {
	Service *service.Service
	Admin   Admin
	Usage   Usage
	// Metrics answers /metrics; nil means that there are none.
	Metrics http.Handler
	// Log gets a debug line for each request that the node could not serve; nil discards them.
	Log *slog.Logger
}

// An Admin knows and changes the cluster state. In a node it is an *admin.Admin. An error
// is an admin.Refusal, or else means that the cluster could not be reached in time.
type Admin interface {
	// Serving fails if the node is not ready, or if too few members answer for any key.
	// It may ask them.
	Serving(ctx context.Context) error
	// Ready fails if the node itself takes no requests, as when it is stopping.
	Ready() error
	Overview(ctx context.Context) (admin.Status, error)
	// AwaitCutOff returns true once too few members answer for some key, or else false when ctx ends.
	AwaitCutOff(ctx context.Context) bool
	Change(ctx context.Context, change admin.Change) (admin.Plan, error)
	Inspect(ctx context.Context, key object.Key) (admin.Inspection, error)

	Tokens() (admin.Tokens, error)
	// CreateToken takes a token that is valid.
	CreateToken(ctx context.Context, token auth.Token) (secret string, err error)
	RotateToken(ctx context.Context, name string, grace time.Duration) (admin.Rotation, error)
	RevokeToken(ctx context.Context, name string) error
	// AwaitRevocation returns once a secret no longer lets anyone in, or ctx has ended.
	AwaitRevocation(ctx context.Context, secret string)
}

type server struct {
	Config
	router  router
	page    http.Handler
	origins http.CrossOriginProtection
	// undelivered counts the bytes that are being sent to readers of change feeds.
	undelivered atomic.Int64
}

// New returns the handler for every route.
func New(cfg Config) http.Handler {
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	if cfg.Metrics == nil {
		cfg.Metrics = http.NotFoundHandler()
	}
	return &server{Config: cfg, router: newRouter(routes()), page: page.Handler()}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{server: s, w: w, header: w.Header(), r: r}
	c.identify(service.NewID())
	c.header["X-Content-Type-Options"] = []string{"nosniff"}
	c.header["Cache-Control"] = []string{"no-store"} // without it, a cache may keep even a 404 or a listing
	if err := c.serve(); err != nil {
		c.fail(err)
	}
}
