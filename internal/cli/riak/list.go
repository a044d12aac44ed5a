package riak

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
)

// Buckets visits the names of a type's buckets. See Keys for what Riak promises of a listing.
func (s *Server) Buckets(ctx context.Context, bucketType string, visit func(string) error) error {
	if err := s.list(ctx, path(client.Bucket{Type: bucketType})+"/buckets?buckets=stream", visit); err != nil {
		return fmt.Errorf("cannot list the buckets: %w", err)
	}
	return nil
}

// Keys visits the names of a bucket's keys: in no order, perhaps more than
// once, and deleted ones among them. The server's time runs while visit does.
func (s *Server) Keys(ctx context.Context, b client.Bucket, visit func(string) error) error {
	if err := s.list(ctx, path(b)+"/keys?keys=stream", visit); err != nil {
		return fmt.Errorf("cannot list the keys of %s: %w", b, err)
	}
	return nil
}

func (s *Server) list(ctx context.Context, path string, visit func(string) error) error {
	if s.listTimeout > 0 {
		path += fmt.Sprintf("&timeout=%d", s.listTimeout.Milliseconds())
	}
	var streamErr error
	a, err := s.get(ctx, failover.Request{Path: path, Header: accept("application/json"), Stream: func(body io.Reader) error {
		streamErr = readListing(body, visit)
		return streamErr
	}})
	if err == nil && a.Status != http.StatusOK {
		err = failure(a)
	}
	return cmp.Or(streamErr, err)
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
