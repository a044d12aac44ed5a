package sim

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cli/mirror"
	"github.com/kvd/kvd/test/internal/workload"
)

// lateEvents outlasts the rest that a mirror takes between two pages of its target.
const lateEvents = 1200 * time.Millisecond

var (
	mirrorSource, mirrorTarget = client.Bucket{Name: walked.Bucket}, client.Bucket{Name: walked.Bucket + "-mirror"}
	// writtenValue finds a walk's values in a batch. A later one is longer.
	writtenValue = regexp.MustCompile(`"value":"(\d+)"`)
)

// A copier is a walk's mirror, which is stopped between its runs.
type copier struct {
	w      *walk
	client *client.Client
	saved  *mirror.State
	// failing has its writes lost.
	failing atomic.Bool
	// racing has the source's events come late. Values up to the size before are older than the race, and latest is that of its last write.
	racing         atomic.Bool
	before, latest atomic.Int64
}

// mirror runs it until it has caught up. Before that its target may be meddled with, and a run may fail.
func (w *walk) mirror() {
	c := &w.copier
	var err error
	c.client, err = client.New(client.Config{URLs: []string{w.URL(w.anyNode())}, HTTPClient: &http.Client{Transport: c}, RetryFor: 100 * time.Millisecond})
	if err != nil {
		w.t.Fatal(err)
	}
	if c.saved != nil && w.dice.chance(0.5) {
		c.meddle(w.anyKey())
	}
	if c.saved != nil && w.dice.chance(0.5) {
		c.failing.Store(true)
		_ = c.run(w.t.Context(), true) // it fails if it has anything to write
		c.failing.Store(false)
	}
	c.catchUp()
	if w.dice.chance(0.3) {
		c.race()
		c.catchUp()
	}
}

func (c *copier) meddle(name string) {
	w, key := c.w, workload.Key{Bucket: mirrorTarget.Name, Name: name}
	r, err := w.Client(w.anyNode()).Put(w.t.Context(), key, "meddled", workload.Options{})
	w.journal.note("%s is meddled with: %v, %v", key.Path(), r, err)
}

func (c *copier) run(ctx context.Context, once bool) error {
	err := mirror.Run(ctx, mirror.Config{
		Source: mirror.Side{Client: c.client, Bucket: mirrorSource}, Target: mirror.Side{Client: c.client, Bucket: mirrorTarget},
		State: c.saved, Once: once, Report: c,
		Save: func(s mirror.State) error {
			c.saved = &s
			return nil
		},
	})
	c.w.journal.note("the mirror has run: %v", err)
	return err
}

func (c *copier) catchUp() {
	w := c.w
	// A second run takes the events of its own writes, which would have the next one read those keys again.
	for range oneOf(w.dice, 1, 2, 2) {
		if err := c.run(w.t.Context(), true); err != nil {
			w.t.Fatalf("the mirror fails in a cluster that is whole: %v", err)
		}
	}
	want, sourceErr := workload.ReadBucket(w.t.Context(), c.client, mirrorSource)
	got, targetErr := workload.ReadBucket(w.t.Context(), c.client, mirrorTarget)
	if err := errors.Join(sourceErr, targetErr, got.Differs(want)); err != nil {
		w.t.Fatalf("the mirror has caught up, and is not exact: %v", err)
	}
	w.Pass(walkSweep) // its last polls end, which are no reader's
}

// race changes a new key on both sides while the mirror runs. It must never write an older value after a newer one.
func (c *copier) race() {
	w := c.w
	key := w.newKey("b")
	ctx, stop := context.WithCancel(w.t.Context())
	c.before.Store(int64(w.writes))
	c.latest.Store(0)
	var running sync.WaitGroup
	running.Go(func() { _ = c.run(ctx, false) }) // the run that follows is judged
	w.Pass(2*walkSweep + w.dice.upTo(2*walkSweep))
	c.racing.Store(true)
	for i := range 6 {
		if w.put(w.anyNode(), key, false); i > 0 && w.dice.chance(0.7) {
			c.meddle(key)
		}
		w.Pass(w.dice.upTo(walkSweep / 16))
	}
	w.Pass(lateEvents + walkSweep)
	stop()
	running.Wait()
	c.racing.Store(false)
	w.Pass(walkSweep) // a write that was under way lands
}

func (c *copier) Status(mirror.Status) {}

func (c *copier) Note(text string) { c.w.journal.note("the mirror: %s", text) }

func (c *copier) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPost && r.Body != nil {
		body, _ := io.ReadAll(r.Body) // it is in memory
		if bytes.Contains(body, []byte(`"idempotency_key"`)) && c.failing.Load() {
			return nil, errors.New("the write is lost")
		}
		c.checkOrder(body)
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	answer, err := c.w.HTTP.Transport.RoundTrip(r)
	if c.racing.Load() && strings.HasSuffix(r.URL.Path, "/"+mirrorSource.Name+"/changes") && r.URL.Query().Get("max_results") != "1" {
		tasks.Sleep(r.Context(), lateEvents, nil)
	}
	return answer, err
}

// checkOrder leaves out the values from before the race, which a mirror that compares afresh may write in any order.
func (c *copier) checkOrder(batch []byte) {
	for _, match := range writtenValue.FindAllSubmatch(batch, -1) {
		if size := int64(len(match[1])); c.racing.Load() && size > c.before.Load() && c.latest.Swap(size) > size {
			c.w.t.Errorf("the mirror takes its target back to %s", match[1])
		}
	}
}
