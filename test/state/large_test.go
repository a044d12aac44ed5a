package state

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/stage"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// editDisk crashes node i, and lets edit write to its disk.
func editDisk(t *testing.T, s *stage.Stage, i int, edit func(*storage.DB) error) {
	t.Helper()
	s.Crash(i)
	db := must(storage.Open(storage.Config{Engine: s.Machine(i).Disk.Open()}))
	if err := errors.Join(edit(db), db.Close()); err != nil {
		t.Fatal(err)
	}
}

// atTheLimit returns a much later state, with as many scopes as there may be. They
// take more than the largest reply that a joiner can be sent.
func atTheLimit(t *testing.T, state *ring.State) *ring.State {
	var fields map[string]any
	if err := codec.Decode(must(state.MarshalBinary()), &fields); err != nil {
		t.Fatal(err)
	}
	scopes, props := make([]map[string]any, ring.MaxScopes), [][2]string{{"k", strings.Repeat("v", 80)}}
	for i := range scopes {
		scopes[i] = map[string]any{"bucket": fmt.Sprint("bucket-", i), "props": props}
	}
	fields["scopes"], fields["epoch"] = scopes, state.Epoch()+ring.MaxScopes
	full := new(ring.State)
	return must(full, full.UnmarshalBinary(codec.Append(nil, fields)))
}

func TestAJoinerAndAMemberThatIsFarBehindGetAStateAtTheLimit(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		const behind = 2
		s.Crash(behind)
		full := atTheLimit(t, s.State(0))
		for i := range behind {
			editDisk(t, s, i, func(db *storage.DB) error { return membership.Save(t.Context(), db, full) })
		}
		s.Start(0)
		s.Start(1)

		// A crash in the middle of a download leaves the state that the node had.
		before := s.State(behind).Epoch()
		pages := s.Hold(stage.Such(func(m *wire.GetState) bool { return m.Start != ring.Key{} }).From(behind))
		s.Start(behind)
		s.Await("the second page is asked for", pages)
		s.Restart(behind)
		if got := s.State(behind).Epoch(); got != before {
			t.Fatalf("half a download took the node from epoch %d to %d", before, got)
		}
		pages.Lift()
		s.WaitSettled()

		joiner := s.Add()
		s.Restart(behind)
		s.WaitSettled()
		want := must(s.State(0).MarshalBinary())
		for _, i := range []int{behind, joiner} {
			if got := s.State(i); len(got.Scopes()) != ring.MaxScopes || !bytes.Equal(must(got.MarshalBinary()), want) {
				t.Errorf("n%d has another state, with %d scopes", i, len(got.Scopes()))
			}
		}
	})
}
