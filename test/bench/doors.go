package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/kvd/kvd"
	kvdclient "github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/load"
)

// A door is a way into kvd.
type door struct {
	name string
	// open returns a store that is closed with the cluster.
	open func(*kvdCluster, mix) (load.Store, error)
	// embeds says that one of the three nodes runs in this process.
	embeds bool
}

var (
	httpDoor     = door{name: "http", open: func(c *kvdCluster, _ mix) (load.Store, error) { return c.client(c.urls), nil }}
	carefulDoor  = door{name: "careful", open: func(c *kvdCluster, _ mix) (load.Store, error) { return carefulStore{c}, nil }}
	pbDoor       = door{name: "pb", open: (*kvdCluster).openPB}
	goDoor       = door{name: "go", open: (*kvdCluster).openGo}
	embeddedDoor = door{name: "embedded", open: (*kvdCluster).openEmbedded, embeds: true}
)

func (c *kvdCluster) openPB(m mix) (load.Store, error) {
	store, err := dialPB(c.pbs, m.clients)
	c.closers = append(c.closers, store.close)
	if m.oneReplica {
		store.r = 1
	}
	return store, err
}

// openGo uses the same nodes as so many clients do through the other doors.
func (c *kvdCluster) openGo(m mix) (load.Store, error) {
	client, err := kvdclient.New(kvdclient.Config{URLs: c.urls[:min(m.clients, len(c.urls))]})
	if err == nil {
		c.closers = append(c.closers, client.Close)
	}
	return goStore{client: client}, err
}

func (c *kvdCluster) openEmbedded(mix) (load.Store, error) {
	return goStore{client: c.embedded.Client(), embedded: true}, nil
}

// startEmbedding is startKvd for two processes, and a third node in this one.
func (l *lab) startEmbedding(ctx context.Context) (*kvdCluster, error) {
	c, err := l.startKvd(ctx, 2, false)
	if err != nil {
		return c, err
	}
	joining, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c.embedded, err = kvd.Start(joining, kvd.Config{
		DataDir: c.dataDir(2), HTTPAddr: freeAddress(), PeerAddr: freeAddress(), Join: c.peers[:1], Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return c, err
	}
	c.closers = append(c.closers, func() { _ = c.embedded.Close() })
	for node := range c.servers {
		if _, err := c.awaitStatus(ctx, node, func(s admin.Status) bool { return s.Settled && len(s.Members) == 3 }); err != nil {
			return c, err
		}
	}
	return c, c.embedded.WaitSettled(joining)
}

// A goStore is a load.Store for single keys, whose clients share one Go client.
type goStore struct {
	client   *kvdclient.Client
	embedded bool
}

func (g goStore) Get(ctx context.Context, _ int, keys []string) error {
	_, err := g.client.Get(ctx, kvdclient.Bucket{Name: bucket}.Key(keys[0]))
	return err
}

func (g goStore) Put(ctx context.Context, _ int, keys []string, values [][]byte) error {
	return g.client.Add(ctx, kvdclient.Bucket{Name: bucket}.Key(keys[0]), kvdclient.Value{Data: values[0]})
}

// A carefulStore does by plain HTTP what the Go client must: a put has an Idempotency-Key, and a get
// reads its value into new memory. So it tells the cost of those from the client's own.
type carefulStore struct{ *kvdCluster }

func (s carefulStore) Get(ctx context.Context, client int, keys []string) error {
	return s.send(ctx, client, http.MethodGet, keys[0], http.Header{}, nil)
}

func (s carefulStore) Put(ctx context.Context, client int, keys []string, values [][]byte) error {
	header := http.Header{"Content-Type": {"application/octet-stream"}, "Idempotency-Key": {rand.Text()}}
	return s.send(ctx, client, http.MethodPut, keys[0], header, bytes.NewReader(values[0]))
}

func (s carefulStore) send(ctx context.Context, client int, method, key string, header http.Header, value io.Reader) error {
	req, err := http.NewRequestWithContext(ctx, method, s.urls[client%len(s.urls)]+"/buckets/"+bucket+"/keys/"+key, value)
	if err != nil {
		return err
	}
	req.Header = header
	resp, err := s.admin.RoundTrip(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode >= http.StatusMultipleChoices || resp.ContentLength < 0 {
		return fmt.Errorf("%s, with a length of %d", resp.Status, resp.ContentLength)
	}
	_, err = io.ReadFull(resp.Body, make([]byte, resp.ContentLength))
	return err
}
