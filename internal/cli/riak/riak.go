// Package riak reads from any server that speaks Riak's Protocol Buffers or HTTP
// API. It uses none of kvd's own requests, and changes nothing.
//
// Protocol Buffers carry a value exactly. HTTP's headers do not, so there a key
// is unreadable if its response can be understood in more than one way, or shows
// any sign of metadata that was written over Protocol Buffers.
package riak

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/object/datatype"
)

const (
	// listGrace leaves the server time to report that a listing has timed out.
	listGrace = time.Second
	// listSilence ends a listing that has no timeout. It is longer than Riak's own.
	listSilence = 10 * time.Minute
)

// ErrUnreadable marks a failure that concerns one key, not the server.
var ErrUnreadable = errors.New("it cannot be read")

func unreadable(err error) error { return fmt.Errorf("%w: %w", ErrUnreadable, err) }

// Config describes a Server.
type Config struct {
	// URL starts with pb://, http:// or https://.
	URL string
	// TLS says which CA to trust instead of the system's.
	TLS *tls.Config
	// RetryFor is how long to go on trying a server that is down or overloaded.
	RetryFor time.Duration
	// ListTimeout is how long the server may take for a listing. Zero leaves that to it.
	ListTimeout time.Duration
}

// A protocol is one way to ask a server. It repeats a request that fails for a passing reason.
type protocol interface {
	props(ctx context.Context, b client.Bucket) (client.Props, error)
	// list visits a bucket's keys or, if it has no name, its type's buckets.
	list(ctx context.Context, b client.Bucket, timeout time.Duration, visit func(string) error) error
	get(ctx context.Context, key client.Key) ([]client.Value, error)
	// fetch reads a data type, or in the default type an old counter.
	fetch(ctx context.Context, key client.Key, kind datatype.Kind) (datatype.Value, error)
	caveat() string
	close()
}

// A Server is one Riak node. It is safe for concurrent use.
type Server struct {
	protocol    protocol
	listTimeout time.Duration
}

// At returns the server at a URL. Nothing is sent yet.
func At(cfg Config) (s *Server, err error) {
	s = &Server{listTimeout: cfg.ListTimeout}
	switch scheme, _, found := strings.Cut(strings.ToLower(strings.TrimSpace(cfg.URL)), "://"); {
	case !found || scheme == "http" || scheme == "https":
		s.protocol, err = newHTTP(cfg)
	case scheme == "pb":
		s.protocol, err = newPB(cfg)
	default:
		err = errors.New("the URL must look like pb://HOST:8087 or http://HOST:8098")
	}
	return s, err
}

// Caveat says what the reads so far may have missed without any sign of it; "" if nothing.
func (s *Server) Caveat() string { return s.protocol.caveat() }

// Close releases the connections.
func (s *Server) Close() { s.protocol.close() }

// Props returns the properties in force in a bucket or a named type. Call it
// before reading a bucket's keys: its answer also shows what server this is.
func (s *Server) Props(ctx context.Context, b client.Bucket) (client.Props, error) {
	props, err := s.protocol.props(ctx, b)
	if err != nil {
		return nil, fmt.Errorf("cannot read the properties of %s: %w", b, err)
	}
	return props, nil
}

// Buckets visits the names of a type's buckets. See Keys for what Riak promises of a listing.
func (s *Server) Buckets(ctx context.Context, bucketType string, visit func(string) error) error {
	if err := s.list(ctx, client.Bucket{Type: bucketType}, visit); err != nil {
		return fmt.Errorf("cannot list the buckets: %w", err)
	}
	return nil
}

// Keys visits the names of a bucket's keys: in no order, perhaps more than
// once, and deleted ones among them. The server's time runs while visit does.
func (s *Server) Keys(ctx context.Context, b client.Bucket, visit func(string) error) error {
	if err := s.list(ctx, b, visit); err != nil {
		return fmt.Errorf("cannot list the keys of %s: %w", b, err)
	}
	return nil
}

// list keeps the time itself, since a server that has stalled does not.
func (s *Server) list(ctx context.Context, b client.Bucket, visit func(string) error) error {
	limit, late := listSilence, fmt.Errorf("the server sent no name for %s", listSilence)
	if s.listTimeout > 0 {
		limit, late = s.listTimeout+listGrace, fmt.Errorf("the server did not finish within the timeout of %s", s.listTimeout)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(limit, func() { cancel(late) })
	defer timer.Stop()
	err := s.protocol.list(ctx, b, s.listTimeout, func(name string) error {
		if s.listTimeout == 0 {
			timer.Reset(limit)
		}
		return visit(name)
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Get returns a key's values, without tombstones: none if it is not found.
// That of a data type is in the form that an ordinary put gives kvd.
func (s *Server) Get(ctx context.Context, key client.Key) ([]client.Value, error) {
	if key.Name == "" {
		return nil, unreadable(errors.New("no request can name an empty key"))
	}
	values, err := s.protocol.get(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.translate(ctx, key, values)
}
