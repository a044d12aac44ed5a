// Package riak reads from any server that speaks Riak's HTTP API. It uses none
// of kvd's own routes, and changes nothing.
package riak

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
)

// Config describes a Server.
type Config struct {
	URL string
	// RetryFor is how long to go on trying a server that is down or overloaded.
	RetryFor time.Duration
	// ListTimeout is how long the server may take for a listing. Zero leaves that to it.
	ListTimeout time.Duration
}

// A Server is one Riak node. It is safe for concurrent use.
type Server struct {
	pool        *failover.Pool
	http        *http.Client
	listTimeout time.Duration
}

// At returns the server at a URL. Nothing is sent yet.
func At(cfg Config) (*Server, error) {
	s := &Server{http: failover.Access{}.HTTPClient(), listTimeout: cfg.ListTimeout}
	var err error
	s.pool, err = failover.New(failover.Config{URLs: []string{cfg.URL}, HTTP: s.http, RetryFor: cfg.RetryFor, Patience: time.Second})
	return s, err
}

// Close releases the connections.
func (s *Server) Close() { s.http.CloseIdleConnections() }

// get returns the first answer that is not a transient failure. A try with
// Stream is not repeated once it has begun to deliver.
func (s *Server) get(ctx context.Context, r failover.Request) (failover.Answer, error) {
	r.Method = http.MethodGet
	for call := s.pool.Begin(); ; {
		a := call.Try(ctx, r)
		if a.Err == nil && !failover.Transient(a.Status) || r.Stream != nil && a.Status == http.StatusOK {
			return a, a.Err
		}
		if !call.Retry(ctx) {
			return a, failure(a)
		}
	}
}

func failure(a failover.Answer) error {
	if a.Err != nil {
		return a.Err
	}
	cause := http.StatusText(a.Status)
	if !strings.Contains(a.Header.Get("Content-Type"), "html") && len(a.Body) > 0 {
		cause = strings.Join(strings.Fields(string(a.Body)), " ")
	}
	return fmt.Errorf("%s answered %d: %.300s", a.Node, a.Status, cause)
}

func accept(types string) http.Header { return http.Header{"Accept": {types}} }

// path returns that of a bucket or, if it has no name, of its type. Riak reads "+" as a space.
func path(b client.Bucket) (p string) {
	if b.Type != "" { // servers before 2.0 know no types
		p = "/types/" + url.QueryEscape(b.Type)
	}
	if b.Name != "" {
		p += "/buckets/" + url.QueryEscape(b.Name)
	}
	return p
}

// Props returns the properties in force in a bucket or a named type.
func (s *Server) Props(ctx context.Context, b client.Bucket) (client.Props, error) {
	a, err := s.get(ctx, failover.Request{Path: path(b) + "/props", Header: accept("application/json")})
	var document struct {
		Props client.Props `json:"props"`
	}
	malformed := json.Unmarshal(a.Body, &document)
	switch {
	case err != nil:
	case a.Status != http.StatusOK:
		err = failure(a)
	case malformed != nil || document.Props == nil:
		err = fmt.Errorf("%s does not answer as Riak does", a.Node)
	default:
		return document.Props, nil
	}
	return nil, fmt.Errorf("cannot read the properties of %s: %w", b, err)
}
