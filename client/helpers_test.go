package client_test

import (
	"context"
	"errors"
	"iter"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/kvdtest"
)

// patience only ends a test that would hang.
const patience = 2 * time.Minute

var (
	plain = client.Bucket{Name: "plain"}
	multi = client.Bucket{Type: "multi", Name: "b"}
)

// newCluster returns a cluster that has the type of multi, and a client of all its nodes.
func newCluster(t *testing.T, nodes int) (*kvdtest.Cluster, *client.Client) {
	t.Helper()
	cluster := kvdtest.New(t, nodes, kvdtest.WithConfig(func(_ int, cfg *kvd.Config) { cfg.Partitions = 4 }))
	urls := cluster.URLs()
	// A node that is down is never dialed: its port may be another program's by then.
	transport := &http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		i := slices.Index(urls, "http://"+addr)
		if !slices.Contains(cluster.URLs(), cluster.URL(i)) {
			return nil, errRefused
		}
		return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(cluster.URL(i), "http://"))
	}}
	t.Cleanup(transport.CloseIdleConnections)
	c := connect(t, client.Config{URLs: urls, HTTPClient: &http.Client{Transport: transport}, RetryFor: patience})
	must(t, c.SetProps(t.Context(), client.Bucket{Type: multi.Type}, nil))
	return cluster, c
}

var errRefused = errors.New("connection refused")

func connect(t *testing.T, cfg client.Config) *client.Client {
	t.Helper()
	c, err := client.New(cfg)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func proxyTo(t *testing.T, node string) http.Handler {
	t.Helper()
	target, err := url.Parse(node)
	must(t, err)
	return httputil.NewSingleHostReverseProxy(target)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func text(s string) client.Value { return client.Value{Data: []byte(s)} }

func wantValues(t *testing.T, c *client.Client, key client.Key, want ...string) {
	t.Helper()
	found, err := c.Get(t.Context(), key)
	if len(want) > 0 || !errors.Is(err, client.ErrNotFound) {
		must(t, err)
	}
	var got []string
	for _, v := range found.Values {
		got = append(got, string(v.Data))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s holds %q, want %q", key, got, want)
	}
}

// wantOutcome checks that err matches the one sentinel, or with nil none.
func wantOutcome(t *testing.T, err, want error) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %v", want)
	}
	for _, sentinel := range []error{client.ErrNotFound, client.ErrNotApplied, client.ErrUnknown} {
		if errors.Is(err, sentinel) != errors.Is(want, sentinel) {
			t.Fatalf("got the error %q, want the outcome %v", err, want)
		}
	}
}

func collect[T any](t *testing.T, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		must(t, err)
		all = append(all, item)
	}
	return all
}
