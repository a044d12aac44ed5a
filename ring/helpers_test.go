package ring

import (
	"fmt"
	"strings"
)

// failer is what testing.T, testing.B and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func node(id NodeID) Member { return Member{ID: id, Name: fmt.Sprintf("n%d", uint64(id)), Weight: 1} }

// must returns a function that unwraps the result of a transition.
func must(t failer) func(*State, error) *State {
	return func(s *State, err error) *State {
		t.Helper()
		if err != nil {
			t.Fatalf("unexpected error: %v", err)
		}
		return s
	}
}

// refused returns a function that demands an error containing want.
func refused(t failer, want string) func(*State, error) {
	return func(s *State, err error) {
		t.Helper()
		if s != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got error %v, want one that says %q", err, want)
		}
	}
}

// settled returns a cluster of the nodes 1 to n, dealt to the zones in turn.
func settled(t failer, n, zones, partitions, replicas int) *State {
	ok := must(t)
	zoned := func(i int) Member {
		m := node(NodeID(i))
		m.Zone = fmt.Sprint("z", i%zones)
		return m
	}
	next := ok(Found(7, zoned(1), partitions, replicas)).draft()
	for i := 2; i <= n; i++ {
		if err := next.admit(zoned(i)); err != nil {
			t.Fatalf("%v", err)
		}
	}
	next.plan()
	return ok(next.Finish())
}

// created counts the copies that the move must make.
func created(s *State) int {
	n := 0
	for _, pl := range s.placements {
		n += len(pl.All()) - len(pl.Owners)
	}
	return n
}

func encoded(t failer, s *State) []byte {
	data, err := s.MarshalBinary()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return data
}

func decoded(t failer, data []byte) *State {
	s := new(State)
	return must(t)(s, s.UnmarshalBinary(data))
}
