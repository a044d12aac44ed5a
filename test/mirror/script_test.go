package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/mirror"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

// settle is simulated time enough for any change to cross both feeds.
const settle = 5 * time.Second

var plain = client.Bucket{Name: "b"}

// A script is two clusters, and the state of the mirror between them.
type script struct {
	t              *testing.T
	source, target *site
	saved          atomic.Pointer[mirror.State]
}

// A site is a cluster, with its bucket and a client for the test's own use.
type site struct {
	*client.Client
	t       *testing.T
	cluster *rig.Cluster
	bucket  client.Bucket
	// maxValueBytes, unless 0, is that of nodes which start from now on.
	maxValueBytes int64
	// intercept, if set, takes the place of the network for the mirror's requests.
	intercept atomic.Pointer[func(request) (*http.Response, error)]
}

// A request is one of the mirror's. It can be sent at any time, and any number of times.
type request struct {
	*http.Request
	body    []byte
	through http.RoundTripper
}

func (r request) send(ctx context.Context) (*http.Response, error) {
	again := r.Clone(ctx)
	if len(r.body) > 0 {
		again.Body = io.NopCloser(bytes.NewReader(r.body))
	}
	return r.through.RoundTrip(again)
}

func (r request) pass() (*http.Response, error) { return r.send(r.Context()) }

// hang is the answer of a node that is frozen.
func (r request) hang() (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func (r request) mentions(s string) bool { return bytes.Contains(r.body, []byte(s)) }
func (r request) writes() bool           { return r.mentions(`"op":"put"`) || r.mentions(`"op":"delete"`) }
func (r request) follows() bool          { return strings.HasSuffix(r.URL.Path, "/changes") }
func (r request) probes() bool           { return r.URL.Query().Get("max_results") == "1" }

func (s *site) RoundTrip(original *http.Request) (*http.Response, error) {
	r := request{Request: original, through: s.cluster.HTTP.Transport}
	if original.Body != nil {
		r.body, _ = io.ReadAll(original.Body) // it is in memory
	}
	if intercept := s.intercept.Load(); intercept != nil {
		return (*intercept)(r)
	}
	return r.pass()
}

func (s *site) route(through func(request) (*http.Response, error)) { s.intercept.Store(&through) }
func (s *site) mend()                                               { s.intercept.Store(nil) }

// count returns how many of the mirror's requests have matched since.
func (s *site) count(match func(request) bool) *atomic.Int64 {
	var n atomic.Int64
	s.route(func(r request) (*http.Response, error) {
		if match(r) {
			n.Add(1)
		}
		return r.pass()
	})
	return &n
}

// holdWrites lets so many of the mirror's writes through. The next never gets an answer, and is the result.
func (s *site) holdWrites(after int64) <-chan request {
	held := make(chan request, 1)
	var seen atomic.Int64
	s.route(func(r request) (*http.Response, error) {
		if !r.writes() || seen.Add(1) <= after {
			return r.pass()
		}
		select {
		case held <- r:
		default:
		}
		return r.hang()
	})
	return held
}

func (s *site) deliver(r request) {
	s.t.Helper()
	resp, err := r.send(s.t.Context())
	must(s.t, err)
	_, err = io.Copy(io.Discard, resp.Body)
	must(s.t, err, resp.Body.Close())
}

func newSite(t *testing.T) *site {
	s := &site{t: t, bucket: plain}
	s.cluster = rig.New(t, rig.Config{Nodes: 1, Simulated: true, Settings: func(_ int, settings *node.Settings) {
		settings.Partitions, settings.Replicas, settings.MaxValueBytes = 2, 1, s.maxValueBytes
		settings.SweepInterval, settings.RetryWindow = 20*time.Second, time.Second
	}})
	s.Client = s.connect(s.cluster.HTTP)
	return s
}

func (s *site) limitValues(bytes int64) {
	s.maxValueBytes = bytes
	s.cluster.Crash(0)
	s.cluster.Start(0)
}

func (s *site) connect(through *http.Client) *client.Client {
	c, err := client.New(client.Config{URLs: s.cluster.URLs(), HTTPClient: through, RetryFor: 2 * time.Second})
	must(s.t, err)
	return c
}

func (s *site) side() mirror.Side {
	return mirror.Side{Client: s.connect(&http.Client{Transport: s}), Bucket: s.bucket}
}

func (s *site) set(props client.Props) {
	s.t.Helper()
	must(s.t, s.SetProps(s.t.Context(), s.bucket, props))
}

func text(s string) client.Value { return client.Value{Data: []byte(s), ContentType: "text/plain"} }

// put leaves the key with these values alone.
func (s *site) put(key string, values ...string) {
	s.t.Helper()
	must(s.t, s.Put(s.t.Context(), s.bucket.Key(key), text(values[0])))
	for _, v := range values[1:] {
		must(s.t, s.Add(s.t.Context(), s.bucket.Key(key), text(v)))
	}
}

func (s *site) remove(key string) {
	s.t.Helper()
	must(s.t, s.Delete(s.t.Context(), s.bucket.Key(key)))
}

func (s *site) holds() workload.Contents {
	s.t.Helper()
	all, err := workload.ReadBucket(s.t.Context(), s.Client, s.bucket)
	must(s.t, err)
	return all
}

// shows takes each key as KEY=VALUE, or KEY=A,B with the siblings in order.
func (s *site) shows(want ...string) {
	s.t.Helper()
	if got := s.holds().String(); got != strings.Join(want, " ") {
		s.t.Fatalf("the bucket holds %q, want %q", got, strings.Join(want, " "))
	}
}

func (s *site) wantProp(name string, want any) {
	s.t.Helper()
	props, err := s.Props(s.t.Context(), s.bucket)
	if must(s.t, err); !reflect.DeepEqual(props[name], want) {
		s.t.Fatalf("%s is %v, want %v", name, props[name], want)
	}
}

// play gives the source a feed, and runs the scenario in simulated time.
func play(t *testing.T, scenario func(*script)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Second) }) // net/http lingers on a request that was cut off
		s := &script{t: t, source: newSite(t), target: newSite(t)}
		s.source.set(client.Props{"changes": true})
		scenario(s)
	})
}

func playInBothModes(t *testing.T, scenario func(*script)) {
	for _, siblings := range []bool{false, true} {
		t.Run(fmt.Sprint("allow_mult=", siblings), func(t *testing.T) {
			play(t, func(s *script) {
				s.source.set(client.Props{"allow_mult": siblings})
				scenario(s)
			})
		})
	}
}

// A run is one process of the mirror.
type run struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan struct{}
	err    error
	killed atomic.Bool

	mu     sync.Mutex
	status mirror.Status
	notes  strings.Builder
}

func (r *run) Status(s mirror.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = s
}

func (r *run) Note(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes.WriteString(text + "\n")
}

func (r *run) latest() mirror.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

func (r *run) noted(phrase string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(r.notes.String(), phrase)
}

// kill is kill -9: nothing more is saved.
func (r *run) kill() {
	r.killed.Store(true)
	r.cancel()
	<-r.done
}

// ends wants an error with the phrase, or none if that is empty.
func (r *run) ends(phrase string) *run {
	r.t.Helper()
	select {
	case <-r.done:
	case <-time.After(rig.Patience):
		r.t.Fatalf("the mirror goes on, with %+v; want it to end with %q", r.latest(), phrase)
	}
	if (r.err == nil) != (phrase == "") || r.err != nil && !strings.Contains(r.err.Error(), phrase) {
		r.t.Fatalf("the mirror ended with %v, want %q", r.err, phrase)
	}
	return r
}

func force(cfg *mirror.Config) { cfg.Force = true }
func once(cfg *mirror.Config)  { cfg.Once = true }

// start runs a mirror from the state that was last saved.
func (s *script) start(edits ...func(*mirror.Config)) *run {
	ctx, cancel := context.WithCancel(s.t.Context())
	r := &run{t: s.t, cancel: cancel, done: make(chan struct{})}
	cfg := mirror.Config{Source: s.source.side(), Target: s.target.side(), State: s.saved.Load(), Report: r, Save: func(state mirror.State) error {
		if !r.killed.Load() {
			s.saved.Store(&state)
		}
		return nil
	}}
	for _, edit := range edits {
		edit(&cfg)
	}
	go func() {
		defer close(r.done)
		r.err = mirror.Run(ctx, cfg)
	}()
	s.t.Cleanup(r.kill)
	return r
}

// converges waits, and then wants the buckets equal, and the mirror to say so.
func (s *script) converges(r *run) {
	s.t.Helper()
	began := time.Now()
	time.Sleep(settle)
	if err := s.target.holds().Differs(s.source.holds()); err != nil {
		s.t.Fatalf("the target is wrong: %v", err)
	}
	select {
	case <-r.done:
		s.t.Fatalf("the mirror has ended with %v", r.err)
	default:
	}
	if status := r.latest(); status.Comparing || status.Failure != nil || status.Refused > 0 || status.AsOf.Before(began) {
		s.t.Fatalf("the mirror has caught up, and says %+v", status)
	}
}

// rests wants the mirror to write nothing for a while.
func (s *script) rests() {
	s.t.Helper()
	writes := s.target.count(request.writes)
	time.Sleep(settle)
	if n := writes.Load(); n > 0 {
		s.t.Fatalf("the mirror wrote %d times with nothing to do", n)
	}
}

var errCut = errors.New("cut by the test")

func cut(request) (*http.Response, error) { return nil, errCut }

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
