package ring

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/kvd/kvd/internal/base/codec"
)

// sent returns a delta as its receiver gets it.
func sent(t failer, d *Delta) *Delta {
	received := new(Delta)
	if err := codec.Decode(codec.Append(nil, d), received); err != nil {
		t.Fatalf("%v", err)
	}
	return received
}

func TestADeltaLeadsFromAnyEarlierStateToTheLatest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, ok := newChanger(t), must(t)
		states := []*State{c.found(t, 1, 4)}
		for range rapid.IntRange(1, 15).Draw(t, "steps") {
			s := states[len(states)-1]
			name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name")
			next, err := rapid.SampledFrom([]func(*State) (*State, error){
				c.draw(t, s, planning).apply,
				c.draw(t, s, others).apply,
				func(s *State) (*State, error) { return s.WithProps(Scope{Type: name}, map[string]string{}) },
				func(s *State) (*State, error) { return s.WithProps(Scope{Type: name}, nil) },
				func(s *State) (*State, error) { return s.WithToken(name, strconv.Itoa(len(states))) },
				func(s *State) (*State, error) { return s.WithToken(name, "") },
			}).Draw(t, "change")(s)
			if err != nil || next == s {
				continue
			}
			// The next change starts from the state as another node has it.
			earlier := rapid.SampledFrom(states).Draw(t, "earlier")
			relayed := ok(decoded(t, encoded(t, earlier)).Apply(sent(t, next.Since(earlier.Epoch()))))
			whole, _ := next.Page(Key{}, math.MaxInt)
			for _, got := range []*State{relayed, ok(earlier.Apply(sent(t, whole)))} {
				if !bytes.Equal(encoded(t, got), encoded(t, next)) {
					t.Fatalf("epoch %d came out differently from epoch %d", next.Epoch(), earlier.Epoch())
				}
			}
			states = append(states, ok(earlier.Apply(sent(t, relayed.Since(earlier.Epoch())))))
		}
	})
}

func TestADeltaHoldsOnlyWhatHasChanged(t *testing.T) {
	ok := must(t)
	s := ok(ok(settled(t, 3, 1, 8, 3).WithProps(Scope{Type: "t"}, map[string]string{})).WithToken("a", "x"))
	for name, c := range map[string]struct {
		next     *State
		entries  int
		topology bool
	}{
		"a sweep":    {ok(s.WithSweep(s.Swept(), 2, 1)), 0, false},
		"a join":     {ok(s.Join(node(4))), 0, true},
		"properties": {ok(s.WithProps(Scope{Type: "u"}, map[string]string{})), 1, false},
		"a token":    {ok(s.WithToken("a", "")), 1, false},
	} {
		if d := c.next.Since(s.Epoch()); len(d.Entries) != c.entries || (d.Topology != nil) != c.topology {
			t.Errorf("the delta of %s is %+v", name, d)
		}
	}
}

func TestAStateOffersNoDeltaThatItCannotMakeWhole(t *testing.T) {
	first := settled(t, 1, 1, 1, 1)
	s := first
	for i := range maxHistory {
		s = must(t)(s.WithProps(Scope{Bucket: strconv.Itoa(i)}, map[string]string{}))
	}
	must(t)(first.Apply(s.Since(first.Epoch())))
	s = must(t)(s.WithToken("a", "x"))
	if s.Since(first.Epoch()) != nil || decoded(t, encoded(t, s)).Since(s.Epoch()-1) != nil {
		t.Fatal("got a delta that lacks changes")
	}
}

func TestADeltaIsRefusedByAnotherStateOfTheSameEpoch(t *testing.T) {
	ok, s := must(t), settled(t, 2, 1, 2, 1)
	forks := []*State{
		ok(s.WithToken("a", "x")), ok(s.WithToken("a", "y")), ok(s.WithProps(Scope{Type: "t"}, map[string]string{})),
		ok(s.WithProps(Scope{Type: "t"}, map[string]string{"k": "v"})), ok(s.SetReplicas(2)), ok(s.Join(node(3))),
	}
	for i, base := range forks {
		d := ok(base.WithToken("b", "x")).Since(base.Epoch())
		for j, other := range append([]*State{s, nil}, forks...) {
			if _, err := other.Apply(d); errors.Is(err, ErrWrongBase) == (other == base) {
				t.Errorf("the delta of fork %d, applied to state %d: %v", i, j, err)
			}
		}
	}
}

func TestAHigherLevelIsRefusedBeforeAnythingElseIsRead(t *testing.T) {
	s := decoded(t, stored(t))
	if s.Level() != firstLevel {
		t.Fatalf("a state of format version 1 is at level %d", s.Level())
	}
	later := codec.Append(nil, map[string]Level{"level": MaxLevel + 1, "members": 3})
	_, applied := s.Apply(&Delta{Level: MaxLevel + 1, Topology: []byte("unknown")})
	for _, err := range []error{new(State).UnmarshalBinary(later), applied} {
		if tooNew, ok := errors.AsType[*LevelError](err); !ok || tooNew.Level != MaxLevel+1 {
			t.Errorf("the level was not refused: %v", err)
		}
	}
}
