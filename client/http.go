package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
)

// An httpBackend reaches a cluster through the HTTP API of whichever node is working.
type httpBackend struct {
	pool *failover.Pool
	// connections is nil if they belong to the caller's Config.HTTPClient.
	connections *http.Client
}

func (b httpBackend) Begin() backend.Call { return httpCall{b.pool.Begin()} }

func (b httpBackend) Close() {
	if b.connections != nil {
		b.connections.CloseIdleConnections()
	}
}

type httpCall struct{ *failover.Call }

func (c httpCall) List(ctx context.Context, q backend.Query) (api.Listing, *backend.Failure) {
	var path string
	switch {
	case q.Bucket == "":
		path = typePath(q.Type) + "/buckets?buckets=true"
	case q.Index == "":
		path = bucketPath(q.Scope) + "/keys?keys=true"
	case q.Low == "" || q.High == "":
		path = bucketPath(q.Scope) + "/index" + segment(q.Index) + "?return_terms=true&from=" + url.QueryEscape(q.Low) + param("to", q.High)
	default:
		path = bucketPath(q.Scope) + "/index" + segment(q.Index) + segment(q.Low) + segment(q.High) + "?return_terms=true"
	}
	if q.Descending {
		path += "&order=desc"
	}
	path += param("prefix", q.Prefix) + param("term_regex", q.Regexp) + "&binary=true"
	path += param("max_results", strconv.Itoa(q.PageSize)) + param("continuation", q.Continuation)
	return getJSON[api.Listing](ctx, c, path)
}

type propsDocument struct {
	Props backend.Props `json:"props"`
}

func (c httpCall) Props(ctx context.Context, s backend.Scope) (backend.Props, *backend.Failure) {
	document, failure := getJSON[propsDocument](ctx, c, propsPath(s))
	return document.Props, failure
}

func (c httpCall) SetProps(ctx context.Context, s backend.Scope, changes backend.Props) *backend.Failure {
	body, _ := json.Marshal(propsDocument{changes}) // each value is valid JSON
	return expect(c.send(ctx, http.MethodPut, propsPath(s), body), http.StatusNoContent)
}

func (c httpCall) ResetProps(ctx context.Context, s backend.Scope) *backend.Failure {
	return expect(c.send(ctx, http.MethodDelete, propsPath(s), nil), http.StatusNoContent)
}

func (c httpCall) StoredProps(ctx context.Context) ([]api.Scope, *backend.Failure) {
	document, failure := getJSON[api.StoredProps](ctx, c, "/props")
	return document.Scopes, failure
}

func (c httpCall) send(ctx context.Context, method, path string, body []byte) failover.Answer {
	r := failover.Request{Method: method, Path: path, Body: body}
	if body != nil {
		r.Header = http.Header{"Content-Type": {"application/json"}}
	}
	return c.Try(ctx, r)
}

func getJSON[T any](ctx context.Context, c httpCall, path string) (document T, failure *backend.Failure) {
	a := c.send(ctx, http.MethodGet, path, nil)
	failure = expect(a, http.StatusOK)
	if failure == nil && json.Unmarshal(a.Body, &document) != nil {
		failure = failureOf(a)
	}
	return document, failure
}

// expect also wants a request ID, since any web server can answer with the right status.
func expect(a failover.Answer, status int) *backend.Failure {
	if a.Err != nil || a.Status != status || a.Header.Get("X-Request-Id") == "" {
		return failureOf(a)
	}
	return nil
}

func failureOf(a failover.Answer) *backend.Failure {
	if a.Err != nil {
		return &backend.Failure{Cause: a.Err, Transient: true, MayHaveApplied: a.Unheard}
	}
	f := &backend.Failure{Status: a.Status, RequestID: a.Header.Get("X-Request-Id"), Cause: causeOf(a)}
	// A node that has been away does not know the newest tokens yet, so the others are asked too.
	f.Transient = failover.Transient(a.Status) || a.Status == http.StatusUnauthorized && a.Untried
	if outcome := api.Outcome(a.Header.Get("X-Kvd-Outcome")); outcome != "" {
		f.MayHaveApplied = a.Unheard || outcome != api.NotApplied
	} else {
		// The answer is a proxy's. Unless that refused the request, it may have passed it on.
		f.MayHaveApplied = a.Unheard || a.Status/100 != 4
	}
	return f
}

func causeOf(a failover.Answer) error {
	sentence := strings.TrimSpace(string(a.Body))
	switch {
	case failover.NeedsHTTPS(a.Status, a.Body):
		return fmt.Errorf("%s refused the request: %w", a.Node, failover.ErrNeedsHTTPS)
	case a.Status < http.StatusBadRequest || sentence == "" || !strings.HasPrefix(a.Header.Get("Content-Type"), "text/plain"):
		return fmt.Errorf("%s does not answer as a kvd node: %d %s", a.Node, a.Status, http.StatusText(a.Status))
	case a.Header.Get("X-Request-Id") == "": // the sentence is from whatever stands in front of the API
		return fmt.Errorf("%s answered %d: %s", a.Node, a.Status, sentence)
	}
	return errors.New(sentence)
}

// segment escapes a name for a path, in which the server reads "+" as a space.
func segment(name string) string { return "/" + url.QueryEscape(name) }

func param(name, value string) string {
	if value == "" {
		return ""
	}
	return "&" + name + "=" + url.QueryEscape(value)
}

func typePath(name string) string {
	if name == "" {
		return ""
	}
	return "/types" + segment(name)
}

func bucketPath(s backend.Scope) string { return typePath(s.Type) + "/buckets" + segment(s.Bucket) }

func propsPath(s backend.Scope) string {
	if s.Bucket == "" {
		return typePath(cmp.Or(s.Type, defaultType)) + "/props"
	}
	return bucketPath(s) + "/props"
}
