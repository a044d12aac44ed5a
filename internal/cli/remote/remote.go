// Package remote calls a node's admin routes, and words their failures for an operator.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/service/auth"
)

const (
	// The node gives up first, after 5 s and 30 s, so that its reason is the one shown.
	readTimeout   = 10 * time.Second
	changeTimeout = 40 * time.Second

	maxAnswerBytes = 64 << 20
	maxCauseBytes  = 1 << 10
)

// A Node is the HTTP API at one URL.
type Node struct {
	base   *url.URL
	access failover.Access
	http   *http.Client
}

// An Error is a failed call.
type Error struct {
	error
	// Status is the HTTP status of a node's own answer, or 0.
	Status int
	// Refused says that nothing has changed. After any other error, it may have.
	Refused bool
}

// Unwrap returns the cause.
func (e Error) Unwrap() error { return e.error }

// At returns the node at a URL, or at a bare HOST:PORT. Nothing is sent yet.
func At(address string, access failover.Access) (*Node, error) {
	base, err := access.Locate(address)
	if err != nil {
		return nil, err
	}
	n := &Node{base: base, access: access, http: access.HTTPClient()}
	// A change that followed a redirect would act on a node that nobody named.
	n.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return n, nil
}

// String returns the URL, without any password.
func (n *Node) String() string { return n.base.Redacted() }

// Close releases the connections.
func (n *Node) Close() { n.http.CloseIdleConnections() }

// Status returns the node's view of its cluster.
func (n *Node) Status(ctx context.Context) (admin.Status, error) {
	status, err := call[admin.Status](ctx, n, readTimeout, http.MethodGet, "/admin/status", nil)
	if err == nil && status.Cluster == "" {
		err = n.notKvd("its status names no cluster")
	}
	return status, err
}

// Change returns once the cluster has agreed to a change.
func (n *Node) Change(ctx context.Context, change admin.Change) (admin.Plan, error) {
	body, err := json.Marshal(change)
	if err != nil {
		return admin.Plan{}, err
	}
	return call[admin.Plan](ctx, n, changeTimeout, http.MethodPost, "/admin/"+string(change.Action), body)
}

// Inspect returns every owner's copy of a key.
func (n *Node) Inspect(ctx context.Context, bucketType, bucket, key string) (admin.Inspection, error) {
	// The API reads "+" as a space, as in a query.
	path := fmt.Sprintf("/admin/inspect/types/%s/buckets/%s/keys/%s", url.QueryEscape(bucketType), url.QueryEscape(bucket), url.QueryEscape(key))
	return call[admin.Inspection](ctx, n, readTimeout, http.MethodGet, path, nil)
}

// Tokens lists the cluster's tokens.
func (n *Node) Tokens(ctx context.Context) (admin.Tokens, error) {
	return call[admin.Tokens](ctx, n, readTimeout, http.MethodGet, "/admin/tokens", nil)
}

// CreateToken returns a new token's secret.
func (n *Node) CreateToken(ctx context.Context, token auth.Token) (string, error) {
	body, err := json.Marshal(token)
	if err != nil {
		return "", err
	}
	created, err := call[admin.NewToken](ctx, n, changeTimeout, http.MethodPost, "/admin/tokens", body)
	if err == nil && created.Secret == "" {
		err = n.notKvd("its answer has no secret")
	}
	return created.Secret, err
}

// RevokeToken has the cluster refuse the token of that name.
func (n *Node) RevokeToken(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, n, changeTimeout, http.MethodDelete, "/admin/tokens/"+url.QueryEscape(name), nil)
	return err
}

func call[T any](ctx context.Context, n *Node, timeout time.Duration, method, path string, body []byte) (answer T, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it was silent for %s", timeout))
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, method, n.base.String()+path, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	req.Header.Set("Content-Type", "application/json")
	n.access.Sign(req.Header)
	resp, err := n.http.Do(req)
	if err != nil {
		return answer, n.noAnswer(cmp.Or(errors.Unwrap(err), err), connected.Load())
	}
	defer func() { _ = resp.Body.Close() }()
	switch {
	case resp.StatusCode == http.StatusNoContent && method == http.MethodDelete && resp.Header.Get("X-Request-Id") != "":
		return answer, nil
	case resp.StatusCode != http.StatusOK:
		return answer, n.failure(resp)
	}
	document, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return answer, n.noAnswer(err, true)
	}
	if err := json.Unmarshal(document, &answer); err != nil {
		return answer, n.notKvd("its answer is not kvd's JSON")
	}
	return answer, nil
}

func (n *Node) failure(resp *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxCauseBytes)) // part of a sentence is better than none
	switch {
	case failover.NeedsHTTPS(resp.StatusCode, body):
		return Error{error: fmt.Errorf("%s refused the request: %w", n, failover.ErrNeedsHTTPS), Refused: true}
	case resp.Header.Get("X-Request-Id") == "":
		return n.notKvd("it answered " + resp.Status)
	}
	cause := errors.New(cmp.Or(strings.TrimSpace(string(body)), resp.Status))
	return Error{cause, resp.StatusCode, resp.StatusCode < http.StatusInternalServerError}
}

func (n *Node) noAnswer(cause error, connected bool) error {
	return Error{error: fmt.Errorf("%w from %s: %w", failover.ErrNoAnswer, n, cause), Refused: !connected}
}

func (n *Node) notKvd(why string) error {
	return fmt.Errorf("%s does not seem to be a kvd node's HTTP API: %s; use its --http address, not --peer", n, why)
}
