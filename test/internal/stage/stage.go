// Package stage is the vocabulary of scripted scenarios on a simulated cluster:
// requests that must succeed, who owns and stores what, and which messages to stop.
//
// Nodes are machine numbers. Keys are names in one sibling bucket, where a lost
// write and a resurrected one both show.
package stage

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

const bucket = "stage"

// Config describes the cluster. A zero setting takes the node's default.
type Config struct {
	Nodes int
	// Partitions is 1 by default, so that every key has the same owners.
	Partitions, Replicas       int
	SweepInterval, RetryWindow time.Duration
	TransferRate               int64
}

// A Stage is a running cluster. Unless they say otherwise its methods fail the
// test, so only the test's goroutine may call them.
type Stage struct {
	*rig.Cluster
	t   *testing.T
	log logBook
}

// Run plays a script in a bubble, on a settled cluster.
func Run(t *testing.T, cfg Config, script func(*testing.T, *Stage)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &Stage{t: t}
		t.Cleanup(func() {
			if t.Failed() {
				t.Log("the nodes' log:\n" + s.log.text())
			}
		})
		s.Cluster = rig.New(t, rig.Config{Nodes: cfg.Nodes, Simulated: true, Settings: func(_ int, n *node.Settings) {
			n.Partitions, n.Replicas, n.TransferRate = max(1, cfg.Partitions), cfg.Replicas, cfg.TransferRate
			n.SweepInterval, n.RetryWindow = cfg.SweepInterval, cfg.RetryWindow
			n.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
		}})
		r, err := s.Client(0).Do(t.Context(), http.MethodPut, "/buckets/"+bucket+"/props", `{"props":{"allow_mult":true}}`,
			workload.Options{Header: http.Header{"Content-Type": {"application/json"}}})
		if err != nil || !r.OK() {
			t.Fatalf("cannot set up the bucket: %v, %v", r, err)
		}
		script(t, s)
	})
}

type logBook struct {
	mu    sync.Mutex
	lines strings.Builder
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.Write(line)
}

func (l *logBook) text() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.String()
}

// Logged reports whether any node has logged the text.
func (s *Stage) Logged(text string) bool { return strings.Contains(s.log.text(), text) }

// Pass lets simulated time go by, for a script that must show what does not happen.
func (s *Stage) Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Until waits for a condition.
func (s *Stage) Until(what string, holds func() bool) {
	s.t.Helper()
	s.Within(rig.Patience, what, holds)
}

// Within waits for a condition that must come about in so much simulated time.
func (s *Stage) Within(limit time.Duration, what string, holds func() bool) {
	s.t.Helper()
	start := time.Now()
	for synctest.Wait(); !holds(); s.Pass(min(time.Millisecond+time.Since(start)/16, 100*time.Millisecond)) {
		if time.Since(start) > limit {
			s.t.Fatalf("waited %s in vain until %s", limit, what)
		}
	}
}

// TryChange asks node via for a change to the cluster.
func (s *Stage) TryChange(via int, change admin.Change) (admin.Plan, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 30*time.Second)
	defer cancel()
	return s.Machine(via).Node().Change(ctx, change)
}

// Change is TryChange, and must succeed. It does not wait for data to move.
func (s *Stage) Change(via int, change admin.Change) admin.Plan {
	s.t.Helper()
	plan, err := s.TryChange(via, change)
	if err != nil {
		s.t.Fatalf("%+v through n%d: %v", change, via, err)
	}
	return plan
}

// StartLeave has node via announce that node i leaves, however few that leaves behind.
func (s *Stage) StartLeave(via, i int) {
	s.t.Helper()
	s.Change(via, admin.Change{Action: admin.Leave, Name: Name(i), Force: true})
}

// AwaitLeft waits until node i has left in good order, and the others have settled.
func (s *Stage) AwaitLeft(i int) {
	s.t.Helper()
	if err := s.AwaitStop(rig.Patience, i); err != nil {
		s.t.Fatalf("n%d failed instead of leaving: %v", i, err)
	}
	s.WaitSettled()
}

// AwaitStop waits until node i has stopped by itself, and returns the cause.
func (s *Stage) AwaitStop(limit time.Duration, i int) error {
	s.t.Helper()
	s.Within(limit, Name(i)+" stops", func() bool { return !s.Machine(i).Running() })
	return s.Machine(i).Node().Err()
}

// Restart crashes node i and starts it again.
func (s *Stage) Restart(i int, edits ...func(*node.Settings)) {
	s.t.Helper()
	s.Crash(i)
	s.Start(i, edits...)
}

// Name returns the name of node i.
func Name(i int) string { return fmt.Sprintf("n%d", i) }

// Wipe gives machine i, which is down, an empty disk.
func (s *Stage) Wipe(i int) { s.Machine(i).Disk = fakedisk.New() }
