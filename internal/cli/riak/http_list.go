package riak

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
)

func (p *overHTTP) list(ctx context.Context, b client.Bucket, timeout time.Duration, visit func(string) error) error {
	r := request(path(b)+"/keys?keys=stream", jsonType)
	if b.Name == "" {
		r.Path = path(b) + "/buckets?buckets=stream"
	}
	r.Path += "&binary=true" // for kvd, which can then list any name
	if timeout > 0 {
		r.Path += fmt.Sprintf("&timeout=%d", timeout.Milliseconds())
	}
	for call := p.pool.Begin(); ; {
		var streamErr error
		begun := false
		r.Stream = func(body io.Reader) error {
			streamErr = readListing(body, func(name string) error {
				begun = true
				return visit(name)
			})
			return streamErr
		}
		a := call.Try(ctx, r)
		passing := a.Err != nil && !isFrame(a.Err) || failover.Transient(a.Status)
		if a.Status == http.StatusOK {
			if streamErr == nil {
				return nil
			}
			// kvd fails at once while it is busy. Riak's failure is a timeout, after much work.
			passing = !begun && a.Header["X-Request-Id"] != nil
		}
		if !passing || !call.Retry(ctx) {
			return cmp.Or(streamErr, failure(a))
		}
	}
}

var errListingCut = errors.New("the listing was cut short")

// readListing reads JSON objects with nothing between them. An empty list may come
// at any point, and must come last. A failure comes under status 200.
func readListing(body io.Reader, visit func(string) error) error {
	closed := false
	for decoder := json.NewDecoder(body); ; {
		var piece struct {
			Keys    []api.Bytes     `json:"keys"`
			Buckets []api.Bytes     `json:"buckets"`
			Error   json.RawMessage `json:"error"`
		}
		switch err := decoder.Decode(&piece); {
		case errors.Is(err, io.EOF) && closed:
			return nil
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return errListingCut
		case err != nil:
			return fmt.Errorf("the listing cannot be read: %w", err)
		case piece.Error != nil:
			return fmt.Errorf("the server ended the listing with the error %.300s", piece.Error)
		}
		names := piece.Keys
		if names == nil {
			names = piece.Buckets
		}
		closed = names != nil && len(names) == 0
		for _, name := range names {
			if err := visit(string(name)); err != nil {
				return err
			}
		}
	}
}
