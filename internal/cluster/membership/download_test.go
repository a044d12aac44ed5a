package membership

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

func wantState(t *testing.T, got, want *ring.State) {
	t.Helper()
	if !bytes.Equal(must(got.MarshalBinary()), must(want.MarshalBinary())) {
		t.Fatalf("got another state, of epoch %d, than that of epoch %d", got.Epoch(), want.Epoch())
	}
}

// withPages returns state with buckets a, b, c and so on, each of which fills a page.
func withPages(state *ring.State, n int) *ring.State {
	for i := range n {
		state = must(state.WithProps(ring.Scope{Bucket: string(rune('a' + i))}, map[string]string{"k": strings.Repeat("v", pageBytes)}))
	}
	return state
}

func TestAStateThatChangesBetweenItsPagesArrivesWhole(t *testing.T) {
	state, asked := withPages(threeVoters(), 4), 0
	changes := []Change{
		func(s *ring.State) (*ring.State, error) { return s.WithProps(ring.Scope{Bucket: "a"}, nil) },
		func(s *ring.State) (*ring.State, error) { return s.SetReplicas(2) },
		addBucket("0"),
		addBucket("z"),
	}
	got, err := Download(func(m *wire.GetState) (*wire.State, error) {
		if asked > 0 && asked <= len(changes) {
			state = must(changes[asked-1](state))
		}
		asked++
		return Answer(state, m, nil)
	})
	if err != nil {
		t.Fatalf("the download failed: %v", err)
	}
	wantState(t, got, state)
}

func TestADownloadFailsIfItsSenderForgetsWhatHasChanged(t *testing.T) {
	state := withPages(threeVoters(), 2)
	_, err := Download(func(m *wire.GetState) (*wire.State, error) {
		restarted := new(ring.State)
		if err := restarted.UnmarshalBinary(must(must(addBucket(fmt.Sprint(state.Epoch()))(state)).MarshalBinary())); err != nil {
			return nil, err
		}
		state = restarted
		return Answer(state, m, nil)
	})
	if !errors.Is(err, errChangedTooMuch) {
		t.Fatalf("got %v", err)
	}
}

func TestAVoterRefusesADeltaThatItCannotApply(t *testing.T) {
	c := newElectorate(t, 0).voters[0]
	base := c.State()
	for name, damage := range map[string]func(*ring.Delta){
		"another base":   func(d *ring.Delta) { d.Checksum++ },
		"a higher level": func(d *ring.Delta) { d.Level = ring.MaxLevel + 1 },
	} {
		delta := must(addBucket("b")(base)).Since(base.Epoch())
		damage(delta)
		if _, err := c.Accept(t.Context(), &wire.Accept{Ballot: wire.Ballot{Round: 1}, Delta: delta}); err == nil || c.hasAccepted(t.Context(), base) {
			t.Errorf("the voter accepted a delta of %s", name)
		}
	}
}

func TestAVoterWithAnotherStateOfTheSameEpochIsOutvotedAndMended(t *testing.T) {
	e := newElectorate(t, 0)
	e.installed = nil
	base := e.voters[0].State()
	for i, name := range []string{"odd", "agreed", "agreed"} {
		if err := e.voters[i].install(t.Context(), must(addBucket(name)(base))); err != nil {
			t.Fatal(err)
		}
	}
	odd := e.voters[0].State()
	must(e.voters[0].Accept(t.Context(), &wire.Accept{Ballot: wire.Ballot{Round: 1}, Delta: must(addBucket("odder")(odd)).Since(odd.Epoch())}))
	want := must(e.voters[1].Propose(t.Context(), addBucket("later")))
	if err := e.voters[0].Fetch(t.Context(), e.voters[1].cfg.Hub.Self()); err != nil {
		t.Fatalf("the voter was not mended: %v", err)
	}
	wantState(t, e.voters[0].State(), want)
}
