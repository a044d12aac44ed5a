// Package remote calls a node's admin routes, and words their failures for an operator.
package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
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
)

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

// RotateToken gives the token of that name a new secret. The old one works for the grace, in whole seconds.
func (n *Node) RotateToken(ctx context.Context, name string, grace time.Duration) (admin.Rotation, error) {
	body := fmt.Appendf(nil, `{"grace_seconds":%d}`, grace/time.Second)
	rotation, err := call[admin.Rotation](ctx, n, changeTimeout, http.MethodPost, "/admin/tokens/"+url.QueryEscape(name)+"/rotate", body)
	if err == nil && rotation.Secret == "" {
		err = n.notKvd("its answer has no secret")
	}
	return rotation, err
}

// RevokeToken has the cluster refuse the token of that name.
func (n *Node) RevokeToken(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, n, changeTimeout, http.MethodDelete, "/admin/tokens/"+url.QueryEscape(name), nil)
	return err
}

func callOne[T any](ctx context.Context, n *endpoint, timeout time.Duration, method, path string, body []byte) (answer T, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it was silent for %s", timeout))
	defer cancel()
	var document []byte
	a := n.pool.Begin().Try(ctx, failover.Request{
		Method: method, Path: path, Header: http.Header{"Content-Type": {"application/json"}}, Body: body,
		Stream: func(r io.Reader) (err error) {
			document, err = io.ReadAll(io.LimitReader(r, maxAnswerBytes))
			return err
		},
	})
	switch {
	case a.Err != nil:
		return answer, Error{error: a.Err, Refused: !a.Unheard}
	case a.Status == http.StatusNoContent && method == http.MethodDelete && a.Header.Get("X-Request-Id") != "":
		return answer, nil
	case a.Status != http.StatusOK:
		return answer, n.failure(a)
	}
	malformed := json.Unmarshal(document, &answer)
	if malformed != nil {
		return answer, n.notKvd("its answer is not kvd's JSON")
	}
	return answer, nil
}

func (n *endpoint) failure(a failover.Answer) error {
	status := fmt.Sprintf("%d %s", a.Status, http.StatusText(a.Status))
	switch {
	case failover.NeedsHTTPS(a.Status, a.Body):
		return Error{error: fmt.Errorf("%s refused the request: %w", n, failover.ErrNeedsHTTPS), Refused: true}
	case a.Header.Get("X-Request-Id") == "":
		return n.notKvd("it answered " + status)
	}
	cause := errors.New(cmp.Or(strings.TrimSpace(string(a.Body)), status))
	return Error{cause, a.Status, a.Status < http.StatusInternalServerError && !a.Unheard}
}

func (n *endpoint) notKvd(why string) error {
	return fmt.Errorf("%s does not seem to be a kvd node's HTTP API: %s; use its --http address, not --peer", n, why)
}
