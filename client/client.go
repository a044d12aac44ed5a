// Package client is the Go client of the kvd key/value store.
//
// A Client spreads requests over a cluster's nodes, and moves on from one that
// is down, frozen or cut off. Every try of a write carries the same idempotency
// key, so the write takes effect at most once.
//
// A bucket with the property allow_mult keeps concurrent writes to a key as
// siblings. In any other the last write wins. In both, [Client.Update] loses no
// write, and [Client.Create] and [Client.CompareAndSwap] are atomic.
//
// Counters, sets and maps merge by themselves: see [Client.Fetch] and [Client.Apply].
//
// Write the structs of this package with field names: they will gain fields.
package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/internal/backend"
)

const defaultPatience = 500 * time.Millisecond

// Config describes a Client. Only URLs is required; a zero field means its default.
type Config struct {
	// URLs are nodes of one cluster, such as "http://10.0.0.1:8098". Any node
	// answers any request, so a few are enough. A bare HOST:PORT means https
	// if there is a Token or TLS, and otherwise http.
	URLs []string
	// Token is the secret from kvd token create, without the line's end.
	Token string
	// TLS, through its RootCAs, says which CA to trust instead of the system's.
	// It allows only https. With an HTTPClient, configure that instead.
	TLS *tls.Config
	// HTTPClient sends the requests. Its redirect policy is not used: no redirect is followed.
	HTTPClient *http.Client
	// RetryFor (default 30s) is how long a call goes on trying after a failure.
	// Every node gets one try in any case. A call also ends with its context.
	// Keep it well below the cluster's retry window.
	RetryFor time.Duration
	// Patience (default 500ms) is how long a node may be silent before it is
	// pinged. If the ping is as slow, the request moves to another node. So it
	// does if the node then finds itself cut off from its peers. Less leaves such
	// a node sooner, and repeats more requests to a slow one.
	Patience time.Duration
}

// A Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	backend  backend.Backend
	turns    *turns
	options  Options
	onSloppy func(Verb, Key)
	// overwriting is set for the read of a Put. That wants only a context, so in a
	// sloppy bucket the Put goes on even if no owner could say what the key holds.
	overwriting bool
}

// New returns a client. It sends nothing, so the cluster need not be up yet.
func New(cfg Config) (*Client, error) {
	if cfg.RetryFor < 0 || cfg.Patience < 0 {
		return nil, errors.New("neither RetryFor nor Patience may be negative")
	}
	if cfg.TLS != nil && cfg.HTTPClient != nil {
		return nil, errors.New("TLS has no effect on an HTTPClient; set it in that client's transport instead")
	}
	var connections *http.Client
	access := failover.Access{Token: cfg.Token, TLS: cfg.TLS}
	if cfg.HTTPClient == nil {
		connections = access.HTTPClient()
	}
	pool, err := failover.New(failover.Config{
		URLs: cfg.URLs, HTTP: cmp.Or(cfg.HTTPClient, connections), Access: access,
		RetryFor: cmp.Or(cfg.RetryFor, backend.DefaultRetryFor), Patience: cmp.Or(cfg.Patience, defaultPatience),
	})
	if err != nil {
		return nil, fmt.Errorf("cannot make a client: %w", err)
	}
	return Over(httpBackend{pool, connections}), nil
}

// Over is for kvd's own packages. Programs call New, or the method Client of a node that they embed.
func Over(b backend.Backend) *Client {
	return &Client{backend: b, turns: &turns{lines: map[Key]*line{}}}
}

// Close releases idle connections, unless they are those of Config.HTTPClient.
func (c *Client) Close() { c.backend.Close() }

// Options change how keys are read and written. A zero field leaves that to the bucket's properties.
type Options struct {
	// R and W are how many nodes must answer a read, and store a write.
	R, W Quorum
	// PR and PW are how many of those must be the key's owners, rather than fallbacks.
	PR, PW Quorum
	// SloppyQuorum says whether fallbacks may count toward R and W: new(true) or new(false).
	SloppyQuorum *bool
}

// A Quorum is a number of copies: one of the constants, or a count such as "2".
type Quorum string

// The quorums that suit any number of copies.
const (
	One      Quorum = "one"
	Majority Quorum = "quorum"
	All      Quorum = "all"
)

// With returns a client that has these options instead of c's, and shares all else with it.
func (c *Client) With(options Options) *Client {
	derived := *c
	derived.options = options
	return &derived
}

// OnSloppy returns a client like c that calls notify for each sloppy answer, on the
// caller's goroutine and before the call returns. It shows what [Object.Sloppy] does,
// for the methods that return only an error. One that reads first may notify twice.
func (c *Client) OnSloppy(notify func(Verb, Key)) *Client {
	derived := *c
	derived.onSloppy = notify
	return &derived
}
