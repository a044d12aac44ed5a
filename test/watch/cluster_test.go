// Package watch tests the change feed as its readers meet it: by long poll, as a stream, and through the Go client.
package watch

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/local"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
)

const (
	feed     = "/buckets/b/changes"
	asEvents = "Accept: text/event-stream"
)

var b = client.Bucket{Name: "b"}

// A cluster has a feed on the bucket b.
type cluster struct {
	*rig.Cluster
	t *testing.T
	// store is a client of all nodes.
	store *client.Client
}

func newCluster(t *testing.T, cfg rig.Config) *cluster {
	cfg.Settings = func(_ int, s *node.Settings) { s.Partitions = 4 }
	c := &cluster{Cluster: rig.New(t, cfg), t: t}
	c.store = c.connect(c.URLs()...)
	c.setProps(b, client.Props{"changes": true})
	return c
}

// simulate runs a test on real nodes, with a simulated network and clock.
func simulate(t *testing.T, nodes int, test func(c *cluster)) {
	synctest.Test(t, func(t *testing.T) { test(newCluster(t, rig.Config{Nodes: nodes, Simulated: true})) })
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) connect(urls ...string) *client.Client {
	made, err := client.New(client.Config{URLs: urls, HTTPClient: c.HTTP})
	c.check(err)
	return made
}

func (c *cluster) embedded() *client.Client {
	n := c.Machine(0).Node()
	return client.Over(local.Backend(func(context.Context) (local.Node, error) { return n, nil }))
}

func (c *cluster) setProps(bucket client.Bucket, props client.Props) {
	c.t.Helper()
	c.check(c.store.SetProps(c.t.Context(), bucket, props))
}

func (c *cluster) put(key, value string) {
	c.t.Helper()
	c.check(c.store.Put(c.t.Context(), b.Key(key), client.Value{Data: []byte(value)}))
}

// restartFeed makes every cursor of b so far too old.
func (c *cluster) restartFeed() {
	c.setProps(b, client.Props{"changes": false})
	c.setProps(b, client.Props{"changes": true})
}

// open sends a line like "GET /path" to node i. Headers are like "Name: value".
func (c *cluster) open(i int, line string, headers ...string) (status int, body io.ReadCloser) {
	c.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.URL(i)+path, nil)
	c.check(err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
	}
	resp, err := c.HTTP.Do(req)
	c.check(err)
	c.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp.StatusCode, resp.Body
}

func (c *cluster) want(status int, phrase, line string, headers ...string) []byte {
	c.t.Helper()
	got, body := c.open(0, line, headers...)
	text, err := io.ReadAll(body)
	if err != nil || got != status || !strings.Contains(string(text), phrase) {
		c.t.Fatalf("%s: %d %.300q (%v), want %d with %q", line, got, text, err, status, phrase)
	}
	return text
}

func (c *cluster) poll(path string) (page api.Changes) {
	c.t.Helper()
	c.check(json.Unmarshal(c.want(http.StatusOK, `"changes":[`, "GET "+path), &page))
	return page
}

// catchUp polls until nothing more is waiting, and returns the last event of each key. The path has a query.
func (c *cluster) catchUp(path, since string) (events map[string]api.Event, cursor string) {
	c.t.Helper()
	events = map[string]api.Event{}
	for range 1000 {
		page := c.poll(path + "&wait=0.01&since=" + since)
		for _, e := range page.Changes {
			events[string(e.Key)] = e
		}
		if since = page.Cursor; page.CaughtUp {
			return events, since
		}
	}
	c.t.Fatalf("%s never catches up", path)
	return nil, ""
}

// A block is the fields of a stream up to an empty line. A comment has the name "".
type block map[string]string

type stream struct {
	*cluster
	lines *bufio.Reader
}

func (c *cluster) stream(i int, path string, headers ...string) stream {
	c.t.Helper()
	status, body := c.open(i, "GET "+path, append(headers, asEvents)...)
	if status != http.StatusOK {
		c.t.Fatalf("the stream %s has the status %d", path, status)
	}
	return stream{c, bufio.NewReader(body)}
}

// next returns nil at the end of the stream.
func (s stream) next() block {
	for fields := (block{}); ; {
		line, err := s.lines.ReadString('\n')
		if err != nil {
			return nil
		}
		if line == "\n" {
			return fields
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		fields[name] = strings.TrimPrefix(value, " ")
	}
}

// until returns the blocks up to the first whose data has a phrase.
func (s stream) until(phrase string) (blocks []block) {
	s.t.Helper()
	for range 1000 {
		next := s.next()
		if next == nil {
			break
		}
		if blocks = append(blocks, next); strings.Contains(next["data"], phrase) {
			return blocks
		}
	}
	s.t.Fatalf("the stream does not say %s: %.200q", phrase, blocks)
	return nil
}
