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
	"net/url"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/admin"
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
	base *url.URL
	http *http.Client
}

// At returns the node at a URL, or at a bare HOST:PORT. Nothing is sent yet.
func At(address string) (*Node, error) {
	full := address
	if !strings.Contains(address, "://") {
		full = "http://" + address
	}
	base, err := url.Parse(strings.TrimRight(full, "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" || strings.ContainsAny(full, "?#") {
		return nil, fmt.Errorf("%q is not a node's URL, such as http://HOST:8098", address)
	}
	return &Node{base: base, http: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment},
		// A change that followed a redirect would act on a node that nobody named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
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

// Change returns once the cluster has agreed to a change. After an admin.Refusal
// nothing has changed; after any other error, it may have.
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

func call[T any](ctx context.Context, n *Node, timeout time.Duration, method, path string, body []byte) (answer T, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it was silent for %s", timeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, n.base.String()+path, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := n.http.Do(req)
	if err != nil {
		return answer, n.noAnswer(cmp.Or(errors.Unwrap(err), err))
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return answer, n.failure(resp)
	}
	document, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return answer, n.noAnswer(err)
	}
	if err := json.Unmarshal(document, &answer); err != nil {
		return answer, n.notKvd("its answer is not kvd's JSON")
	}
	return answer, nil
}

func (n *Node) failure(resp *http.Response) error {
	if resp.Header.Get("X-Request-Id") == "" {
		return n.notKvd("it answered " + resp.Status)
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxCauseBytes)) // part of a sentence is better than none
	cause := cmp.Or(strings.TrimSpace(string(body)), resp.Status)
	if resp.StatusCode < http.StatusInternalServerError {
		return admin.Refusal(cause)
	}
	return errors.New(cause)
}

func (n *Node) noAnswer(cause error) error {
	return fmt.Errorf("no answer from %s (%w); is a node running there, with that as its --http address?", n, cause)
}

func (n *Node) notKvd(why string) error {
	return fmt.Errorf("%s does not seem to be a kvd node's HTTP API: %s; use its --http address, not --peer", n, why)
}
