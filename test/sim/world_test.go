package sim

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/audit"
	"github.com/kvd/kvd/test/internal/fakenet"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

// A world is one run of one scenario.
type world struct {
	scenario
	t        *recorder
	cluster  *rig.Cluster
	net      *network
	dice     *dice
	journal  *journal
	audit    audit.Log
	dropping *dropping

	// calm ends the faults that take time; ended ends all else.
	calm, ended   context.Context
	becalm, end   context.CancelFunc
	faulting, all sync.WaitGroup
	// troubled is set once the faults have begun.
	troubled atomic.Bool

	mu       sync.Mutex
	machines []*machine
	// configured lists the buckets whose properties were acknowledged.
	configured []ring.Scope

	// harming guards harm and lostCopies while the faults go on.
	harming    sync.Mutex
	harm       *harm
	lostCopies bool
	// These watch the one machine that runs on an old copy, once there is one.
	laggard    atomic.Pointer[laggard]
	placeGuard atomic.Pointer[func(fakenet.Frame)]
	jam        atomic.Pointer[jam]
	// Only the goroutine that injects faults uses jumper.
	jumper *machine

	mirrors mirrorJobs
}

// newWorld returns a settled cluster on a network without faults.
func newWorld(t *testing.T, s scenario) *world {
	w := &world{scenario: s, t: &recorder{T: t}, net: newNetwork(s), dice: newDice(s.seed, 2), journal: &journal{zero: time.Now()}}
	w.ended, w.end = context.WithCancel(context.Background())
	w.calm, w.becalm = context.WithCancel(w.ended)
	w.cluster = rig.New(w.t, rig.Config{Simulated: true, Settings: w.settings, Equip: w.observe})
	w.cluster.Net.Intercept(w.watchFrame)
	for range s.nodes {
		w.addMachine()
	}
	return w
}

// close ends the nodes, which would take far longer to stop in order.
func (w *world) close() {
	w.end()
	w.mirrors.stop()
	w.faulting.Wait()
	w.all.Wait()
}

func (w *world) settings(i int, s *node.Settings) {
	s.Partitions, s.RetryWindow, s.SweepInterval = w.partitions, w.retryWindow(), w.sweepInterval()
	if w.usesPB() && s.HTTPAddr != "" {
		s.PBAddr = pbAddrOf(s.HTTPAddr)
	}
	s.Logger = slog.New(slog.NewTextHandler(w.journal, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	// Also the machines that are down, or an empty node might found a second cluster.
	s.Join = nil
	for _, m := range w.where(func(*machine) bool { return true }) {
		if m.number != i && (i > 0 || w.cluster.Machine(0).Node() != nil) {
			s.Join = append(s.Join, m.peerAddr)
		}
	}
}

// observe lets the checks and the audit see the node that is about to start.
func (w *world) observe(i int, m *node.Machine) {
	w.watch(i, m)
	if machine := w.cluster.Machine(i); w.audited {
		w.audit.Equip(machine.Name, machine.Disk, m)
	}
}

func (w *world) where(match func(*machine) bool) []*machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !match(m) })
}

func (w *world) running() []*machine { return w.where((*machine).Running) }

// inService lists the machines that are running or will be.
func (w *world) inService() []*machine {
	return w.where(func(m *machine) bool { return !m.retired.Load() })
}

// newest returns the latest cluster state that any node has had.
func (w *world) newest() *ring.State {
	var newest *ring.State
	for _, m := range w.where(func(m *machine) bool { return m.Node() != nil }) {
		if state := m.Node().State(); newest == nil || state.Epoch() > newest.Epoch() {
			newest = state
		}
	}
	return newest
}

func (w *world) client(m *machine) workload.Client {
	return workload.Client{HTTP: w.cluster.HTTP, URL: m.url}
}

func pbAddrOf(httpAddr string) string { return strings.Replace(httpAddr, ":8098", ":8087", 1) }

func (w *world) dialPB(ctx context.Context, url string) (net.Conn, error) {
	return w.cluster.HTTP.Transport.(*http.Transport).DialContext(ctx, "tcp", pbAddrOf(strings.TrimPrefix(url, "http://")))
}

// A journal holds the faults and the nodes' logs, to be shown if the run fails.
type journal struct {
	zero time.Time
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintf(&j.text, "%.6f %s", time.Since(j.zero).Seconds(), line)
	return len(line), nil
}

func (j *journal) append(text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.text.WriteString(text)
}

func (j *journal) note(format string, args ...any) { _, _ = fmt.Fprintf(j, "* "+format+"\n", args...) }

// restart counts time from now, as the clients' history does.
func (j *journal) restart() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.zero = time.Now()
	j.text.Reset()
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}
