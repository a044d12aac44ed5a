package riak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
)

// overHTTP is the protocol of Riak's HTTP API.
type overHTTP struct {
	pool        *failover.Pool
	connections *http.Client
	// usual holds the headers of a response that has no value, and so are the server's or a proxy's.
	usual atomic.Pointer[http.Header]
	// isKvd says that the server escapes what a header cannot carry, which leaves nothing in doubt.
	isKvd   atomic.Bool
	indexes indexes
}

func newHTTP(cfg Config) (_ *overHTTP, err error) {
	access := failover.Access{TLS: cfg.TLS}
	p := &overHTTP{connections: access.HTTPClient()}
	p.usual.Store(&http.Header{})
	p.pool, err = failover.New(failover.Config{URLs: []string{cfg.URL}, HTTP: p.connections, Access: access, RetryFor: cfg.RetryFor, Patience: time.Second})
	return p, err
}

func (p *overHTTP) close() { p.connections.CloseIdleConnections() }

// ask returns the first answer that is not a passing failure.
func (p *overHTTP) ask(ctx context.Context, path, types string) (failover.Answer, error) {
	for call := p.pool.Begin(); ; {
		a := call.Try(ctx, request(path, types))
		if a.Err == nil && !failover.Transient(a.Status) {
			return a, nil
		}
		if hasMalformedHeader(a.Err) || !call.Retry(ctx) {
			return a, failure(a)
		}
	}
}

func request(path, types string) failover.Request {
	return failover.Request{Method: http.MethodGet, Path: path, Header: http.Header{"Accept": {types}}}
}

// hasMalformedHeader recognises what comes of Riak's putting any bytes that it has stored into a header.
func hasMalformedHeader(err error) bool {
	_, ok := errors.AsType[textproto.ProtocolError](err)
	return ok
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

const jsonType = "application/json"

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

func (p *overHTTP) props(ctx context.Context, b client.Bucket) (client.Props, error) {
	a, err := p.ask(ctx, path(b)+"/props", jsonType)
	var document struct {
		Props client.Props `json:"props"`
	}
	switch malformed := json.Unmarshal(a.Body, &document); {
	case err != nil:
		return nil, err
	case a.Status != http.StatusOK:
		return nil, failure(a)
	case malformed != nil || document.Props == nil:
		return nil, fmt.Errorf("%s does not answer as Riak does", a.Node)
	}
	p.usual.Store(&a.Header)
	// Riak sends neither, though a proxy may add the header.
	p.isKvd.Store(document.Props["sloppy_quorum"] != nil && a.Header["X-Request-Id"] != nil)
	return document.Props, nil
}
