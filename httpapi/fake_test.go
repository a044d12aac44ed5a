package httpapi

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// node is a Coordinator, a Cluster and an Admin with one copy of everything, in memory.
type node struct {
	mu      sync.Mutex
	clock   vclock.Hybrid
	objects map[object.Key]object.Object
	props   map[ring.Scope]map[string]string

	// tokens maps secrets to tokens. While it is empty, none is demanded.
	tokens map[string]auth.Token

	reads   []coordinator.Read
	writes  []coordinator.Write
	changes []admin.Change
	created []auth.Token
	revoked []string

	replicas                          int
	sloppy                            bool
	getErr, putErr, adminErr, unready error
	// query answers each step of a query.
	query func(coordinator.Query) (coordinator.Page, error)
	// gate, if set, holds every request until it is closed.
	gate chan struct{}
}

func newNode() *node {
	return &node{objects: map[object.Key]object.Object{}, props: map[ring.Scope]map[string]string{}, tokens: map[string]auth.Token{}, replicas: 3}
}

// handler returns the API over a real service, which has n for its cluster.
func (n *node) handler(store service.Coordinator, maxValueBytes int64) *server {
	s := service.New(service.Config{Coordinator: store, Cluster: n, Gate: n, Observe: func(service.Observation) {}, MaxValueBytes: maxValueBytes})
	return New(Config{Service: s, Admin: n, Usage: fakeUsage{}, Metrics: n}).(*server)
}

func (n *node) Enter() error { return nil }
func (n *node) Leave()       {}

func vtagOf(id object.RequestID) string {
	return object.VTag(object.Sibling{Stamp: object.Stamp{Request: id}})
}

func (n *node) wait() {
	if n.gate != nil {
		<-n.gate
	}
}

func (n *node) Get(_ context.Context, r coordinator.Read) (coordinator.Result, error) {
	n.wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.reads = append(n.reads, r)
	return n.result(r.Key, r.Newest), n.getErr
}

func (n *node) result(key object.Key, newest bool) coordinator.Result {
	values := n.objects[key].Values()
	if newest {
		values = values[max(0, len(values)-1):]
	}
	return coordinator.Result{Values: values, Context: n.objects[key].ClientContext(), UnchangedSince: n.objects[key].UnchangedSince(0), Sloppy: n.sloppy}
}

func (n *node) Query(_ context.Context, q coordinator.Query) (coordinator.Page, error) {
	n.wait()
	return n.query(q)
}

func (n *node) Scopes() []ring.Scope {
	return slices.SortedFunc(maps.Keys(n.props), func(a, b ring.Scope) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Bucket, b.Bucket))
	})
}

func (n *node) Put(_ context.Context, w coordinator.Write) (coordinator.Ack, error) {
	n.wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.writes = append(n.writes, w)
	if n.putErr != nil {
		return coordinator.Ack{}, n.putErr
	}
	o := n.objects[w.Key]
	if w.Condition != nil {
		var context *vclock.Clock
		if w.Context != nil {
			context = &w.Context.Clock
		}
		if verdict := w.Condition.Judge(o, w.LastWriteWins, context, 0); verdict != object.Passed {
			return coordinator.Ack{}, coordinator.RefusedAs(verdict)
		}
	}
	var seen vclock.Clock
	switch {
	case w.Context != nil:
		seen = w.Context.Clock
	case w.Content == nil && len(o.Values()) == 0:
		return coordinator.Ack{}, &coordinator.Error{Reason: coordinator.NotFound, Cause: "not found"}
	case w.Content == nil, w.Condition != nil:
		seen = o.Clock
	}
	now := n.clock.Tick(vclock.Time(time.Now().UnixNano()))
	n.objects[w.Key] = o.Write(object.Sibling{
		Dot:           vclock.Dot{Actor: 1, Time: now},
		Stamp:         object.Stamp{Time: now, Request: w.ID},
		LastWriteWins: w.LastWriteWins,
		FirstInSecond: o.QuietInSecond(now),
		Content:       w.Content,
	}, seen)
	return coordinator.Ack{Chain: []string{"a", "b"}, Sloppy: n.sloppy}, nil
}

func (n *node) Ready() error                  { return n.unready }
func (n *node) Serving(context.Context) error { return n.unready }
func (n *node) Replicas() int                 { return n.replicas }

func (*node) AwaitCutOff(context.Context) bool { return false }

func (n *node) Locate(object.Key) (ring.Partition, []string, []string) {
	return 7, []string{"a", "b"}, []string{"d"}
}

func (n *node) Props(scope ring.Scope) (map[string]string, bool) {
	p, ok := n.props[scope]
	return p, ok
}

func (n *node) Drop(context.Context, ring.Scope, ring.DropID) error { return n.adminErr }

// UpdateProps runs update twice, as a proposal that lost a race does.
func (n *node) UpdateProps(_ context.Context, scope ring.Scope, update func(map[string]string) (map[string]string, error)) error {
	if n.adminErr != nil {
		return n.adminErr
	}
	_, _ = update(map[string]string{"pr": "1"})
	next, err := update(n.props[scope])
	if err != nil {
		return err
	}
	if n.props[scope] = next; next == nil {
		delete(n.props, scope)
	}
	return nil
}

func (n *node) Overview(context.Context) (admin.Status, error) {
	return admin.Status{Node: "a", Epoch: 12}, n.adminErr
}

func (n *node) Change(_ context.Context, c admin.Change) (admin.Plan, error) {
	n.changes = append(n.changes, c)
	return admin.Plan{Epoch: 13}, n.adminErr
}

func (n *node) Inspect(_ context.Context, key object.Key) (admin.Inspection, error) {
	return admin.Inspection{Partition: len(n.objects[key].Siblings)}, n.adminErr
}

func (n *node) Authenticate(_ context.Context, secret string) (auth.Token, bool, error) {
	if len(n.tokens) == 0 {
		return auth.Everything, true, nil
	}
	token, ok := n.tokens[secret]
	return token, ok, nil
}

func (n *node) Tokens() (admin.Tokens, error) { return admin.Tokens{Tokens: n.created}, n.adminErr }

func (n *node) CreateToken(_ context.Context, token auth.Token) (string, error) {
	n.created = append(n.created, token)
	return "secret-of-" + token.Name, n.adminErr
}

func (n *node) RevokeToken(_ context.Context, name string) error {
	n.revoked = append(n.revoked, name)
	return n.adminErr
}

func (n *node) AwaitRevocation(ctx context.Context, _ string) { <-ctx.Done() }

// ServeHTTP answers a scrape.
func (n *node) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, "kvd_ready 1\n")
}

const testValueBytes = 100_000

// site is the API on a loopback socket.
type site struct {
	*node
	t      *testing.T
	server *httptest.Server
}

func newSite(t *testing.T) *site {
	n := newNode()
	server := httptest.NewServer(n.handler(n, testValueBytes))
	t.Cleanup(server.Close)
	return &site{n, t, server}
}

type reply struct {
	t      *testing.T
	line   string
	status int
	header http.Header
	body   string
}

// do sends a line like "PUT /path", byte for byte. Headers are like "Name: value".
func (s *site) do(line, body string, headers ...string) reply {
	s.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	req, err := http.NewRequest(method, s.server.URL, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	req.URL.Opaque = target
	req.Header.Set("Accept-Encoding", "identity")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
	}
	resp, err := s.server.Client().Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	got, err := io.ReadAll(resp.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	r := reply{s.t, line, resp.StatusCode, resp.Header, string(got)}
	if len(r.header.Get("X-Request-Id")) != 32 || r.header.Get("X-Content-Type-Options") != "nosniff" ||
		r.header.Get("Content-Type") == "" && r.status != http.StatusNotModified {
		s.t.Errorf("%.80s lacks a header that every response has: %v", line, r.header)
	}
	return r
}

const (
	asText = "Content-Type: text/plain"
	asJSON = "Content-Type: application/json"
)

func (s *site) get(path string, headers ...string) reply {
	s.t.Helper()
	return s.do("GET "+path, "", headers...)
}

func (s *site) put(path, value string, headers ...string) reply {
	s.t.Helper()
	return s.do("PUT "+path, value, append(headers, asText)...)
}

func (s *site) setProps(path, props string) reply {
	s.t.Helper()
	return s.do("PUT "+path, `{"props":{`+props+`}}`, asJSON)
}

func (s *site) lastWrite() coordinator.Write { return s.writes[len(s.writes)-1] }

// is checks the status and headers. "Name: " means that the header is absent.
func (r reply) is(status int, headers ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Errorf("%.80s: status %d (%.200q), want %d", r.line, r.status, r.body, status)
	}
	for _, header := range headers {
		name, want, _ := strings.Cut(header, ": ")
		if got := strings.Join(r.header.Values(name), "\n"); got != want {
			r.t.Errorf("%.80s: %s is %q, want %q", r.line, name, got, want)
		}
	}
	return r
}

func (r reply) holds(body string) reply {
	r.t.Helper()
	if r.body != body {
		r.t.Errorf("%.80s: body %.400q, want %.400q", r.line, r.body, body)
	}
	return r
}

func (r reply) mentions(text string) reply {
	r.t.Helper()
	if !strings.Contains(r.body, text) {
		r.t.Errorf("%.80s: body %.900q does not mention %q", r.line, r.body, text)
	}
	return r
}

func (r reply) context() string { return "X-Riak-Vclock: " + r.header.Get("X-Riak-Vclock") }

func (n *node) PutAll(ctx context.Context, writes []coordinator.Write, done func(int, coordinator.Ack, error)) {
	for i, w := range writes {
		ack, err := n.Put(ctx, w)
		done(i, ack, err)
	}
}

// Changes has every bucket's feed idle; test/watch has real ones.
func (n *node) Changes(context.Context, coordinator.Follow) (coordinator.Step, error) {
	return coordinator.Step{CaughtUp: true}, nil
}

func (n *node) Closing() <-chan struct{} { return nil }
