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

	"github.com/kvd/kvd/internal/api"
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

// HTTP is a Store that makes plain requests, with no retries. It uses POST /batch for more than one key.
type HTTP struct {
	target    Target
	keysPath  string
	transport *http.Transport
}

// NewHTTP returns a store that keeps a connection for each of so many clients. Close must follow.
func NewHTTP(target Target, clients int) *HTTP {
	return &HTTP{target, "/buckets/" + url.QueryEscape(target.Bucket) + "/keys/", &http.Transport{
		TLSClientConfig: target.TLS, MaxIdleConnsPerHost: clients, DisableCompression: true,
		ResponseHeaderTimeout: silenceTimeout, TLSHandshakeTimeout: silenceTimeout,
	}}
}

// Close releases the connections.
func (h *HTTP) Close() { h.transport.CloseIdleConnections() }

// Get implements Store. A key that is missing is a failure.
func (h *HTTP) Get(ctx context.Context, client int, keys []string) error {
	if len(keys) > 1 {
		return h.batch(ctx, client, api.Get, keys, nil)
	}
	return h.send(ctx, client, http.MethodGet, h.keysPath+keys[0], "", nil, io.Discard)
}

// Put implements Store.
func (h *HTTP) Put(ctx context.Context, client int, keys []string, values [][]byte) error {
	if len(keys) > 1 {
		return h.batch(ctx, client, api.Put, keys, values)
	}
	return h.send(ctx, client, http.MethodPut, h.keysPath+keys[0], "application/octet-stream", values[0], io.Discard)
}

// batch writes its JSON by hand, to leave the processor to the nodes.
func (h *HTTP) batch(ctx context.Context, client int, verb api.Verb, keys []string, values [][]byte) error {
	bucket, _ := api.Bytes(h.target.Bucket).MarshalJSON()
	size := 0
	for _, value := range values {
		size += base64.StdEncoding.EncodedLen(len(value))
	}
	body := append(make([]byte, 0, size+len(keys)*(128+len(bucket))), `{"ops":[`...)
	for i, key := range keys {
		body = fmt.Appendf(body, `{"op":"%s","bucket":%s,"key":"%s"`, verb, bucket, key)
		if verb == api.Put {
			body = append(base64.StdEncoding.AppendEncode(append(body, `,"content":{"value":{"base64":"`...), values[i]), `"}}`...)
		}
		body = append(body, "},"...)
	}
	var document bytes.Buffer
	if err := h.send(ctx, client, http.MethodPost, "/batch", "application/json", append(body[:len(body)-1], "]}"...), &document); err != nil {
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

func (h *HTTP) send(ctx context.Context, client int, method, path, mediaType string, body []byte, answer io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, method, h.target.URLs[client%len(h.target.URLs)]+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if mediaType != "" {
		req.Header.Set("Content-Type", mediaType)
	}
	if h.target.Token != "" {
		req.Header.Set("Authorization", "Bearer "+h.target.Token)
	}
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
