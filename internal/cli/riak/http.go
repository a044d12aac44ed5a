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
	usual       atomic.Pointer[usual]
	// readRiak says that a value has been taken from a server that is not kvd.
	readRiak atomic.Bool
	indexes  indexes
}

func newHTTP(cfg Config) (_ *overHTTP, err error) {
	access := failover.Access{TLS: cfg.TLS}
	p := &overHTTP{connections: access.HTTPClient()}
	p.usual.Store(&usual{})
	p.pool, err = failover.New(failover.Config{URLs: []string{cfg.URL}, HTTP: p.connections, Access: access, RetryFor: cfg.RetryFor, Patience: time.Second})
	return p, err
}

func (p *overHTTP) close() { p.connections.CloseIdleConnections() }

func (p *overHTTP) caveat() string {
	if !p.readRiak.Load() {
		return ""
	}
	return "Riak's HTTP API gives no sign of metadata that Protocol Buffers stored under the name Server, Content-Length or X-Riak-Vclock, " +
		"nor of spaces that they stored around a value of X-Riak-Meta-*; if any client may have done so, copy again from a pb:// URL"
}

// ask returns the first answer that is not a passing failure.
func (p *overHTTP) ask(ctx context.Context, path, types string) (failover.Answer, error) {
	for call := p.pool.Begin(); ; {
		a := call.Try(ctx, request(path, types))
		if a.Err == nil && !failover.Transient(a.Status) {
			return a, nil
		}
		if hasMalformedHeader(a.Err) || isFrame(a.Err) || !call.Retry(ctx) {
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

// isFrame recognises a response that starts with the length of a frame of Protocol Buffers.
func isFrame(err error) bool {
	return err != nil && strings.Contains(err.Error(), `malformed HTTP response "\x00`)
}

func failure(a failover.Answer) error {
	if isFrame(a.Err) {
		return errors.New("the server speaks Protocol Buffers on this port, not HTTP; start the URL with pb://")
	}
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
	p.usual.Store(usualOf(a.Header))
	return document.Props, nil
}
