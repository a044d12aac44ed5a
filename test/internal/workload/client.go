// Package workload drives kvd over HTTP for tests: a plain client that never
// retries, and seeded groups of clients that record histories for the checker.
package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
)

// The values of Response.Outcome.
const (
	NotApplied = "not-applied"
	Unknown    = "unknown"
)

// A Client talks to one node. Its object methods return an error only if no
// whole answer arrived; every status is a Response.
type Client struct {
	HTTP *http.Client
	URL  string
}

// A Key names an object. An empty Type is the default type.
type Key struct{ Type, Bucket, Name string }

func (k Key) bucketPath() string {
	path := "/buckets/" + url.QueryEscape(k.Bucket)
	if k.Type != "" {
		return "/types/" + url.QueryEscape(k.Type) + path
	}
	return path
}

// Path returns the key's route.
func (k Key) Path() string { return k.bucketPath() + "/keys/" + url.QueryEscape(k.Name) }

// Options are the optional parts of a request.
type Options struct {
	// Context is that of an earlier Response for the same key.
	Context        string
	IdempotencyKey string
	// Query holds parameters as in a URL: "w=all&pw=quorum&timeout=500&returnbody=true".
	Query string
	// Header is added to the request's, and may replace its Content-Type.
	Header http.Header
}

// A Response is a node's answer.
type Response struct {
	Status int
	// Values holds every sibling that a get or returnbody showed, oldest first.
	Values  []string
	Context string
	// Outcome is NotApplied or Unknown for a failed write, and otherwise empty.
	Outcome string
	// Chain names the nodes that a write passed, origin first.
	Chain     []string
	Sloppy    bool
	RequestID string
	Header    http.Header
	Body      string
}

// OK reports whether the request succeeded. A get that found nothing is 404, and not OK.
func (r Response) OK() bool {
	return r.Status >= http.StatusOK && r.Status <= http.StatusMultipleChoices
}

// String describes the answer for a failure message.
func (r Response) String() string {
	if r.OK() {
		return fmt.Sprintf("%d %.80q", r.Status, r.Values)
	}
	return strings.Join(strings.Fields(fmt.Sprint(r.Status, " ", r.Outcome, " ", r.Body)), " ")
}

// Get reads a key with all its siblings.
func (c Client) Get(ctx context.Context, key Key, o Options) (Response, error) {
	return c.object(ctx, http.MethodGet, key, "", o)
}

// Put stores a text value. A key without a Name gets a generated one, in the Location header.
func (c Client) Put(ctx context.Context, key Key, value string, o Options) (Response, error) {
	if key.Name == "" {
		return c.object(ctx, http.MethodPost, key, value, o)
	}
	return c.object(ctx, http.MethodPut, key, value, o)
}

// Delete deletes what the context covers or, without one, what a read finds.
func (c Client) Delete(ctx context.Context, key Key, o Options) (Response, error) {
	return c.object(ctx, http.MethodDelete, key, "", o)
}

func (c Client) object(ctx context.Context, method string, key Key, value string, o Options) (Response, error) {
	r, err := c.Do(ctx, method, key.Path(), value, o)
	switch {
	case err != nil:
	case r.Status == http.StatusOK:
		r.Values = []string{r.Body}
	case r.Status == http.StatusMultipleChoices:
		r.Values, err = parts(r)
	}
	return r, err
}

// Do sends any request, and leaves the Response's Values empty.
func (c Client) Do(ctx context.Context, method, path, body string, o Options) (Response, error) {
	if o.Query != "" {
		path += "?" + o.Query
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	req.Header.Set("Accept", "multipart/mixed, */*;q=0.5")
	if method == http.MethodPut || method == http.MethodPost {
		req.Header.Set("Content-Type", "text/plain")
	}
	if o.Context != "" {
		req.Header.Set("X-Riak-Vclock", o.Context)
	}
	if o.IdempotencyKey != "" {
		// Under its canonical spelling net/http would replay the request unseen,
		// and "not-applied" would then speak for only one of two tries.
		req.Header[strings.ToLower("Idempotency-Key")] = []string{o.IdempotencyKey}
	}
	for name, values := range o.Header {
		req.Header[http.CanonicalHeaderKey(name)] = values
	}
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return Response{}, err
	}
	var answer bytes.Buffer
	_, err = answer.ReadFrom(resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return Response{}, err
	}
	h := resp.Header
	r := Response{
		Status: resp.StatusCode, Context: h.Get("X-Riak-Vclock"), Outcome: h.Get("X-Kvd-Outcome"),
		Sloppy: h.Get("X-Kvd-Sloppy") == "true", RequestID: h.Get("X-Request-Id"), Header: h, Body: answer.String(),
	}
	if chain := h.Get("X-Kvd-Chain"); chain != "" {
		r.Chain = strings.Split(chain, ", ")
	}
	return r, nil
}

func parts(r Response) ([]string, error) {
	_, params, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if err != nil {
		return nil, err
	}
	var values []string
	for reader := multipart.NewReader(strings.NewReader(r.Body), params["boundary"]); ; {
		part, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means a body cut short
			return values, nil
		}
		if err != nil {
			return nil, err
		}
		value, err := io.ReadAll(part)
		if err != nil {
			return nil, err
		}
		values = append(values, string(value))
	}
}
