package load

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/kvd/kvd/httpapi/api"
)

const (
	// silenceTimeout is well past the time in which a node gives a request up.
	silenceTimeout = 30 * time.Second
	maxCauseBytes  = 1 << 10
)

// A Target is a bucket of a kvd cluster.
type Target struct {
	// URLs are the nodes that clients are spread over.
	URLs   []string
	Bucket string
	Token  string
	TLS    *tls.Config
}

// HTTP is a Store that makes plain requests, with no retries. It uses POST /batch for more than
// one key. Keys are sent as they are, so they must need no escaping.
type HTTP struct {
	bucket    api.Bytes
	nodes     []node
	transport *http.Transport
}

// A node holds what all requests to it share. A transport only reads the headers.
type node struct {
	keysURL, batchURL string
	get, put, batch   http.Header
}

func (t Target) node(base string) node {
	header := func(mediaType string) http.Header {
		r := http.Request{Header: http.Header{}}
		if t.Token != "" {
			r.Header.Set("Authorization", "Bearer "+t.Token)
		} else if u, err := url.Parse(base); err == nil && u.User != nil { // each request reports a bad URL
			password, _ := u.User.Password()
			r.SetBasicAuth(u.User.Username(), password)
		}
		if mediaType != "" {
			r.Header.Set("Content-Type", mediaType)
		}
		return r.Header
	}
	return node{
		keysURL: base + "/buckets/" + url.QueryEscape(t.Bucket) + "/keys/", batchURL: base + "/batch",
		get: header(""), put: header("application/octet-stream"), batch: header("application/json"),
	}
}

// NewHTTP returns a store that keeps a connection for each of so many clients. Close must follow.
func NewHTTP(target Target, clients int) *HTTP {
	var nodes []node
	for _, base := range target.URLs {
		nodes = append(nodes, target.node(base))
	}
	return &HTTP{api.Bytes(target.Bucket), nodes, &http.Transport{
		TLSClientConfig: target.TLS, MaxIdleConnsPerHost: clients, DisableCompression: true,
		ResponseHeaderTimeout: silenceTimeout, TLSHandshakeTimeout: silenceTimeout,
	}}
}

// Close releases the connections.
func (h *HTTP) Close() { h.transport.CloseIdleConnections() }

// Get implements Store. A key that is missing is a failure.
func (h *HTTP) Get(ctx context.Context, client int, keys []string) error {
	n := &h.nodes[client%len(h.nodes)]
	if len(keys) > 1 {
		return h.batch(ctx, n, api.Get, keys, nil)
	}
	return h.send(ctx, http.MethodGet, n.keysURL+keys[0], n.get, nil, io.Discard)
}

// Put implements Store.
func (h *HTTP) Put(ctx context.Context, client int, keys []string, values [][]byte) error {
	n := &h.nodes[client%len(h.nodes)]
	if len(keys) > 1 {
		return h.batch(ctx, n, api.Put, keys, values)
	}
	return h.send(ctx, http.MethodPut, n.keysURL+keys[0], n.put, bytes.NewReader(values[0]), io.Discard)
}

// batch writes its JSON by hand, to leave the processor to the nodes.
func (h *HTTP) batch(ctx context.Context, n *node, verb api.Verb, keys []string, values [][]byte) error {
	bucket, _ := h.bucket.MarshalJSON()
	size := 0
	for _, value := range values {
		size += base64.StdEncoding.EncodedLen(len(value))
	}
	body := append(make([]byte, 0, size+len(keys)*(128+len(bucket))), `{"ops":[`...)
	opening := fmt.Sprintf(`{"op":"%s","bucket":%s,"key":"`, verb, bucket)
	for i, key := range keys {
		body = append(append(append(body, opening...), key...), '"')
		if verb == api.Put {
			body = append(base64.StdEncoding.AppendEncode(append(body, `,"content":{"value":{"base64":"`...), values[i]), `"}}`...)
		}
		body = append(body, "},"...)
	}
	body = append(body[:len(body)-1], "]}"...)
	var document bytes.Buffer
	if err := h.send(ctx, http.MethodPost, n.batchURL, n.batch, bytes.NewReader(body), &document); err != nil {
		return err
	}
	var answer struct {
		Results []struct {
			Status int
			Error  string
		}
	}
	if err := json.Unmarshal(document.Bytes(), &answer); err != nil || len(answer.Results) != len(keys) {
		return fmt.Errorf("the answer to a batch is not %d results", len(keys))
	}
	for _, r := range answer.Results {
		if r.Status > http.StatusMultipleChoices {
			return fmt.Errorf("%d %s: %s", r.Status, http.StatusText(r.Status), r.Error)
		}
	}
	return nil
}

func (h *HTTP) send(ctx context.Context, method, address string, header http.Header, body io.Reader, answer io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return err
	}
	req.Header = header
	resp, err := h.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode > http.StatusMultipleChoices {
		cause, _ := io.ReadAll(io.LimitReader(resp.Body, maxCauseBytes)) // part of a sentence is better than none
		return fmt.Errorf("%s: %s", resp.Status, bytes.TrimSpace(cause))
	}
	_, err = io.Copy(answer, resp.Body)
	return err
}
