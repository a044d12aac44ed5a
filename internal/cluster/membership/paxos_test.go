package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// An electorate is three voters on loopback. It fails the test if two of them
// install different states for one epoch.
type electorate struct {
	t      testing.TB
	voters []*Consensus
	// received counts the bytes of all frames.
	received atomic.Int64

	mu        sync.Mutex
	installed map[ring.Epoch]string // nil if they are not compared
	// loss is the chance that a request, and again that its answer, fails.
	loss   float64
	chance *rand.Rand
}

func newElectorate(t *testing.T, loss float64) *electorate {
	e := startElectorate(t, threeVoters())
	e.installed, e.loss = map[ring.Epoch]string{}, loss
	return e
}

func threeVoters() *ring.State {
	state := must(ring.Found(1, ring.Member{ID: 1, Name: "1", Weight: 1}, 1, 3))
	for id := ring.NodeID(2); id <= 3; id++ {
		state = must(must(state.Join(ring.Member{ID: id, Name: id.String(), Weight: 1})).Finish())
	}
	return state
}

func startElectorate(t testing.TB, state *ring.State) *electorate {
	e := &electorate{t: t, chance: rand.New(rand.NewPCG(1, 2))}
	var ports []*transport.Transport
	for _, id := range IDs(state) {
		ports = append(ports, must(transport.Listen(transport.Config{Addr: "127.0.0.1:0", Self: id, Witness: new(witness.Log)})))
	}
	for i, id := range IDs(state) {
		for j, other := range IDs(state) {
			ports[i].Learn(other, ports[j].Addr())
		}
		e.start(id, ports[i], state)
	}
	return e
}

func (e *electorate) start(id ring.NodeID, port *transport.Transport, state *ring.State) {
	db := must(storage.Open(storage.Config{Engine: must(storage.OpenBadger(storage.BadgerConfig{Dir: e.t.TempDir(), Small: true}))}))
	var c *Consensus
	random := rand.New(rand.NewPCG(uint64(id), 0))
	group := tasks.NewGroup()
	e.t.Cleanup(func() {
		group.Stop()
		if err := errors.Join(port.Close(), db.Close()); err != nil {
			e.t.Error(err)
		}
	})
	hub := peer.NewHub(peer.Config{
		Self: id, Transport: port, Clock: must(clock.Open(e.t.Context(), db, clock.System)), Tasks: group, Log: slog.New(slog.DiscardHandler),
		Witness: must(witness.Open(witness.Config{DB: db})), Random: random,
		State:   func() *ring.State { return c.State() },
		CatchUp: func(ctx context.Context, from ring.NodeID, to ring.Epoch) error { return c.CatchUp(ctx, from, to) },
		Heard:   func(from ring.NodeID, epoch ring.Epoch) { c.Heard(from, epoch) },
		Fenced:  func() vclock.Time { return 0 },
		Down:    func(ring.NodeID) bool { return false },
		Handle:  func(ctx context.Context, r *peer.Request) (wire.Message, error) { return e.handle(ctx, c, r.Body) },
	})
	c = must(Open(Config{DB: db, Hub: hub, Tasks: group, Random: random, Behind: func() error { return nil }, PrepareForState: e.admit, Learn: port.Learn}, nil))
	if err := c.Enter(e.t.Context(), nil, state); err != nil {
		e.t.Fatal(err)
	}
	receive := func(from ring.NodeID, lane transport.Lane, frames ...[]byte) {
		e.received.Add(int64(len(slices.Concat(frames...))))
		hub.Receive(from, lane, frames...)
	}
	port.Serve(transport.Handlers{Cluster: state.Cluster, Name: func(ring.NodeID) string { return "" }, Receive: receive})
	e.voters = append(e.voters, c)
}

func (e *electorate) admit(_ context.Context, _, next *ring.State) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.installed == nil {
		return nil
	}
	got := fmt.Sprint(next.Scopes())
	if other, ok := e.installed[next.Epoch()]; ok && other != got {
		e.t.Errorf("epoch %d is both %s and %s", next.Epoch(), other, got)
	}
	e.installed[next.Epoch()] = got
	return nil
}

// lose fails where a network would be silent, which spares the test the timeouts.
func (e *electorate) lose() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.chance.Float64() < e.loss {
		return errors.New("lost")
	}
	return nil
}

func (e *electorate) handle(ctx context.Context, c *Consensus, request wire.Message) (reply wire.Message, err error) {
	if err := e.lose(); err != nil {
		return nil, err
	}
	switch m := request.(type) {
	case *wire.Prepare:
		reply, err = c.Prepare(ctx, m)
	case *wire.Accept:
		reply, err = c.Accept(ctx, m)
	case *wire.GetState:
		reply, err = Answer(c.State(), m, nil)
	default:
		reply = &wire.OK{}
	}
	return reply, errors.Join(err, e.lose())
}

func addBucket(name string) Change {
	return func(s *ring.State) (*ring.State, error) {
		return s.WithProps(ring.Scope{Bucket: name}, map[string]string{"c": "v"})
	}
}

func TestRivalProposersWithLostMessagesNeverForkAndEachChangeTakesOneEpoch(t *testing.T) {
	const changes = 5
	e := newElectorate(t, 0.1)
	first := e.voters[0].State().Epoch()
	var wg sync.WaitGroup
	for i, c := range e.voters {
		wg.Go(func() {
			for n := range changes {
				if _, err := c.Propose(t.Context(), addBucket(fmt.Sprint(i, n))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	last := must(e.voters[0].Propose(t.Context(), func(s *ring.State) (*ring.State, error) { return s, nil }))
	if want := changes * len(e.voters); len(last.Scopes()) != want || last.Epoch() != first+ring.Epoch(want) {
		t.Fatalf("%d epochs made %v; want %d of each", last.Epoch()-first, last.Scopes(), want)
	}
}

func TestAStateThatWasChosenUnbeknownToAllIsTheOneInstalled(t *testing.T) {
	e := newElectorate(t, 0)
	base := e.voters[0].State()
	outvoted, chosen := must(addBucket("outvoted")(base)), must(addBucket("chosen")(base))
	for i, state := range []*ring.State{outvoted, chosen, chosen} {
		must(e.voters[i].Accept(t.Context(), &wire.Accept{Ballot: wire.Ballot{Round: uint64(5 + min(i, 1))}, Delta: state.Since(base.Epoch())}))
	}
	got := must(e.voters[0].Propose(t.Context(), addBucket("later")))
	if want := must(addBucket("later")(chosen)); got.Epoch() != want.Epoch() || fmt.Sprint(got.Scopes()) != fmt.Sprint(want.Scopes()) {
		t.Fatalf("epoch %d has %v; want %v", got.Epoch(), got.Scopes(), want.Scopes())
	}
}

func TestAVoterKeepsItsWordAcrossRestarts(t *testing.T) {
	c := newElectorate(t, 0).voters[0]
	next := must(addBucket("b")(c.State()))
	prepare := func(round uint64) *wire.Vote {
		return must(must(Open(c.cfg, must(Load(c.cfg.DB)))).Prepare(t.Context(), &wire.Prepare{Epoch: next.Epoch(), Ballot: wire.Ballot{Round: round}}))
	}
	accept := func(round uint64) *wire.Vote {
		return must(must(Open(c.cfg, must(Load(c.cfg.DB)))).Accept(t.Context(), &wire.Accept{Ballot: wire.Ballot{Round: round}, Delta: next.Since(next.Epoch() - 1)}))
	}
	granted := [...]bool{prepare(2).Granted, prepare(2).Granted, accept(1).Granted, accept(2).Granted, accept(4).Granted, prepare(3).Granted}
	if granted != [...]bool{true, false, false, true, true, false} {
		t.Fatalf("granted %v", granted)
	}
	if vote := prepare(5); !vote.Granted || vote.Accepted == nil || vote.Accepted.Ballot.Round != 4 {
		t.Fatalf("got %+v", vote)
	}
	for _, epoch := range []ring.Epoch{next.Epoch() - 1, next.Epoch() + 1} {
		if vote, err := c.Prepare(t.Context(), &wire.Prepare{Epoch: epoch, Ballot: wire.Ballot{Round: 9}}); err == nil {
			t.Fatalf("voted on epoch %d: %+v", epoch, vote)
		}
	}
}
