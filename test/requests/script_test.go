package requests

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// A cluster has one partition, so that every key has the same owners: the first nodes.
const (
	ownerA = iota
	ownerB
	ownerC
	outsider
	otherOutsider
)

// A mode is how the bucket treats concurrent writes.
type mode string

const (
	siblings      mode = "siblings"
	lastWriteWins mode = "last-write-wins"
)

type (
	options  = workload.Options
	response = workload.Response
)

// A script drives one key on a simulated cluster. Its methods fail the test.
type script struct {
	*stage.Stage
	t   *testing.T
	key workload.Key
	// exchanges keeps repair from covering up for a request. Moves and sweeps wait for it too.
	exchanges *rig.Trap
}

// A setup is the cluster that a script starts with.
type setup struct {
	nodes int
	mode  mode
	// sloppy is the bucket's sloppy_quorum.
	sloppy   bool
	settings func(*node.Settings)
}

func (st setup) play(t *testing.T, scenario func(*script)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &script{t: t, key: workload.Key{Bucket: "b", Name: "k"}}
		s.Stage = stage.On(t, rig.New(t, rig.Config{Nodes: st.nodes, Simulated: true, Settings: func(_ int, settings *node.Settings) {
			if settings.Partitions = 1; st.settings != nil {
				st.settings(settings)
			}
		}}))
		s.setMode(st.mode)
		if st.sloppy {
			s.allowFallbacks()
		}
		owners := s.numbers(s.placement(ownerA).Owners)
		s.require(owners[len(owners)-1] == len(owners)-1, "the owners are %v, not the first nodes", owners)
		s.stopExchanges()
		scenario(s)
	})
}

func (st setup) playInBothModes(t *testing.T, scenario func(*script)) {
	t.Helper()
	for _, st.mode = range []mode{siblings, lastWriteWins} {
		t.Run(string(st.mode), func(t *testing.T) { st.play(t, scenario) })
	}
}

func (s *script) require(holds bool, format string, args ...any) {
	s.t.Helper()
	if !holds {
		s.t.Fatalf(format, args...)
	}
}

func (s *script) setMode(m mode) {
	s.t.Helper()
	err := s.Client(ownerA).SetProps(s.t.Context(), s.key, fmt.Sprintf(`{"allow_mult":%t}`, m == siblings))
	s.require(err == nil, "cannot set the mode: %v", err)
}

func (s *script) allowFallbacks() {
	s.t.Helper()
	err := s.Client(ownerA).SetProps(s.t.Context(), s.key, `{"sloppy_quorum":true}`)
	s.require(err == nil, "cannot set sloppy_quorum: %v", err)
}

func (s *script) placement(i int) ring.Placement { return s.State(i).Placement(0) }

// numbers returns the machines of some members, in order.
func (s *script) numbers(ids []ring.NodeID) (numbers []int) {
	for _, i := range s.Running() {
		if m, ok := s.State(i).Named(stage.Name(i)); ok && slices.Contains(ids, m.ID) {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

// copyAt returns what an owner durably holds of the key.
func (s *script) copyAt(owner int) admin.Copy {
	s.t.Helper()
	found, err := s.Client(owner).Inspect(s.t.Context(), s.key)
	i := slices.IndexFunc(found.Copies, func(c admin.Copy) bool { return c.Node == stage.Name(owner) })
	s.require(i >= 0, "%s has no copy: %v", stage.Name(owner), err)
	return found.Copies[i]
}

func (s *script) requireAbsentAt(owners ...int) {
	s.t.Helper()
	for _, owner := range owners {
		c := s.copyAt(owner)
		s.require(c.State == "absent", "%s should know nothing of the key, but holds %+v", c.Node, c)
	}
}

// fillDisks returns once the nodes refuse new values.
func (s *script) fillDisks(nodes ...int) {
	s.t.Helper()
	for _, i := range nodes {
		s.Machine(i).Disk.SetFree(100 << 20)
		s.Until("the disk is nearly full", func() bool { return s.Warning(i, "disk-nearly-full") != "" })
	}
}

func (s *script) stopExchanges() {
	s.exchanges = s.Hold(stage.Exchanges())
}

// start sends a request, and returns when that can get no further without time passing.
func (s *script) start(send func(context.Context) (response, error)) (finish func() response) {
	var r response
	done := make(chan error, 1)
	go func() {
		var err error
		r, err = send(s.t.Context())
		done <- err
	}()
	synctest.Wait()
	return func() response {
		s.t.Helper()
		err := <-done
		s.require(err == nil, "no response: %v", err)
		synctest.Wait()
		return r
	}
}

func (s *script) startPut(via int, value string, o options) (finish func() response) {
	return s.start(func(ctx context.Context) (response, error) { return s.Client(via).Put(ctx, s.key, value, o) })
}

func (s *script) tryPut(via int, value string, o options) response {
	s.t.Helper()
	return s.startPut(via, value, o)()
}

func (s *script) tryGet(via int, query string) response {
	s.t.Helper()
	return s.start(func(ctx context.Context) (response, error) {
		return s.Client(via).Get(ctx, s.key, options{Query: query})
	})()
}

func (s *script) put(via int, value string, o options) response {
	s.t.Helper()
	return s.succeeded(s.tryPut(via, value, o))
}

func (s *script) delete(via int, o options) {
	s.t.Helper()
	s.succeeded(s.start(func(ctx context.Context) (response, error) { return s.Client(via).Delete(ctx, s.key, o) })())
}

// replace writes a value over what a read finds.
func (s *script) replace(via int, value string) {
	s.t.Helper()
	s.put(via, value, options{Context: s.succeeded(s.tryGet(via, "")).Context})
}

func (s *script) succeeded(r response) response {
	s.t.Helper()
	s.require(r.OK(), "got %s, want success", r)
	return r
}

// failed checks a failure. A read has no outcome.
func (s *script) failed(r response, status int, outcome string) {
	s.t.Helper()
	s.require(r.Status == status && r.Outcome == outcome, "got %s, want %d %s", r, status, outcome)
}

// shows checks that a read finds exactly these values, in any order; with none, that it is a 404.
func (s *script) shows(via int, query string, values ...string) response {
	s.t.Helper()
	r := s.tryGet(via, query)
	s.require((r.OK() || r.Status == http.StatusNotFound) && sameSet(r.Values, values),
		"a read through %s got %s, want %q", stage.Name(via), r, values)
	return r
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
