package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cli/mirror"
	"github.com/kvd/kvd/test/internal/workload"
)

// A mirrorJob keeps a second bucket of the same cluster equal to one of the workload's,
// so that both its sides suffer every fault. It is killed now and then, and some of its writes come again late.
type mirrorJob struct {
	w              *world
	dice           *dice
	source, target client.Bucket
	client         *client.Client
	// firstLate comes once more, when the mirror has nothing else left to do.
	firstLate atomic.Pointer[[]byte]
	// These belong to the goroutine that runs the job.
	saved    *mirror.State
	repaired int64
}

// mirrorJobs end when they have been found exact, before the clocks are hurried.
type mirrorJobs struct {
	jobs    []*mirrorJob
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// startMirrors mirrors one of the followed buckets, and if the run has any, one of data types and one that is dropped.
// It comes before the faults, under which a mirror would often take the whole run to set itself up.
func (w *world) startMirrors(followed []workload.Key) error {
	ctx, cancel := context.WithCancel(w.ended)
	w.mirrors.cancel = cancel
	if !w.has(mirrors) || len(followed) == 0 {
		return nil
	}
	d := newDice(w.seed, 51)
	buckets := []workload.Key{oneOf(d, followed...)}
	var typed []workload.Key
	if w.has(counters) {
		typed = append(typed, workload.Key{Bucket: workload.CounterBucket})
	}
	if w.has(sets) {
		typed = append(typed, workload.Sets...)
	}
	if len(typed) > 0 {
		buckets = append(buckets, oneOf(d, typed...))
	}
	if w.has(drops) { // a drop of the type takes the target too
		buckets = append(buckets, oneOf(d, droppedRegisters, droppedSiblings))
	}
	for _, b := range buckets {
		j := &mirrorJob{w: w, dice: d, source: client.Bucket{Type: b.Type, Name: b.Bucket}, target: client.Bucket{Type: b.Type, Name: b.Bucket + "-mirror"}}
		var err error
		// RoundTrip chooses the node.
		j.client, err = client.New(client.Config{URLs: []string{w.anyMachine().url}, HTTPClient: &http.Client{Transport: j}, RetryFor: w.retryFor()})
		if err != nil {
			return err
		}
		// The mirror would turn the target's feed on by itself, but with a retention that lets no tombstone go.
		feed := client.Props{"changes": true, "changes_retention": w.retention().Seconds()}
		if err := errors.Join(j.client.SetProps(ctx, j.source, feed), j.client.SetProps(ctx, j.target, feed), j.live(ctx, true)); err != nil {
			return err
		}
		w.mirrors.jobs = append(w.mirrors.jobs, j)
		w.mirrors.running.Go(func() { j.supervise(ctx) })
	}
	return nil
}

func (m *mirrorJobs) stop() {
	if m.cancel != nil {
		m.cancel()
	}
	m.running.Wait()
}

// exact is a check.
func (m *mirrorJobs) exact() error {
	for _, j := range m.jobs {
		want, sourceErr := workload.ReadBucket(j.w.ended, j.client, j.source)
		got, targetErr := workload.ReadBucket(j.w.ended, j.client, j.target)
		if err := errors.Join(sourceErr, targetErr, got.Differs(want)); err != nil {
			return fmt.Errorf("the mirror of %s is not exact: %w", j.source, err)
		}
		if late := j.firstLate.Swap(nil); late != nil {
			j.land(*late)
			return fmt.Errorf("the mirror of %s has just been given a late write", j.source)
		}
	}
	return nil
}

func (j *mirrorJob) supervise(ctx context.Context) {
	w := j.w
	for lives := oneOf(j.dice, w.length/4, w.length, 4*w.length); ctx.Err() == nil; tasks.Sleep(ctx, j.dice.mostlyShort(w.length), w.calm.Done()) {
		life, kill := context.WithCancel(ctx)
		timer := time.AfterFunc(j.dice.upTo(lives), func() {
			if w.calm.Err() == nil {
				w.journal.note("the mirror of %s is killed", j.source)
				kill()
			}
		})
		err := j.live(life, false)
		timer.Stop()
		kill()
		if err != nil {
			j.judge(err)
			tasks.Sleep(ctx, restartAfter, nil)
		}
	}
}

func (j *mirrorJob) live(ctx context.Context, once bool) error {
	return mirror.Run(ctx, mirror.Config{
		Source: mirror.Side{Client: j.client, Bucket: j.source}, Target: mirror.Side{Client: j.client, Bucket: j.target},
		State: j.saved, Once: once, Report: j,
		Save: func(s mirror.State) error {
			if ctx.Err() == nil {
				j.saved = &s
			}
			return nil
		},
	})
}

// judge is for a mirror that has stopped by itself. It may do so only if it has asked a node that is a cluster of its own.
func (j *mirrorJob) judge(err error) {
	w := j.w
	w.journal.note("the mirror of %s has stopped: %v", j.source, err)
	if !w.has(falseStarts) && !w.has(blunders) {
		w.t.Errorf("the mirror of %s stopped for no good reason: %v", j.source, err)
	}
}

const hasRepaired = "has repaired a key"

func (j *mirrorJob) Status(s mirror.Status) {
	if s.Repaired > j.repaired {
		j.w.journal.note("the mirror of %s %s", j.source, hasRepaired)
	}
	j.repaired = s.Repaired
}

func (j *mirrorJob) Note(text string) { j.w.journal.note("the mirror of %s: %s", j.source, text) }

// RoundTrip sends each request to a random node. While the faults go on, it sends some
// writes to another node as well, at any time until they end, as a frozen node would take them late.
func (j *mirrorJob) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body) // it is in memory
	}
	w := j.w
	if r.Method == http.MethodPost && bytes.Contains(body, []byte(`"idempotency_key"`)) && w.calm.Err() == nil && j.dice.chance(0.3) {
		// Under other idempotency keys it is a write that had never arrived, or whose receipt has gone.
		late := bytes.ReplaceAll(body, []byte(`"idempotency_key":"`), []byte(`"idempotency_key":"late-`))
		delay := j.dice.upTo(w.length)
		w.mirrors.running.Go(func() {
			if tasks.Sleep(w.calm, delay, nil) {
				j.land(late)
			}
		})
		j.firstLate.CompareAndSwap(nil, &late)
	}
	r = r.Clone(r.Context())
	r.Host, r.URL.Host = "", strings.TrimPrefix(w.anyMachine().url, "http://")
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	return w.cluster.HTTP.Transport.RoundTrip(r)
}

func (j *mirrorJob) land(batch []byte) {
	ctx, cancel := context.WithTimeout(j.w.ended, j.w.retryFor())
	defer cancel()
	asJSON := workload.Options{Header: http.Header{"Content-Type": {"application/json"}}}
	_, _ = j.w.client(j.w.anyMachine()).Do(ctx, http.MethodPost, "/batch", string(batch), asJSON) // it may be lost like any other
}
