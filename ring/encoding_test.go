package ring

import (
	"bytes"
	"os"
	"reflect"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/kvd/kvd/internal/base/codec"
)

// stored returns a state as the first version of the format wrote it, with every field in use.
func stored(t failer) []byte {
	data, err := os.ReadFile("testdata/state.msgpack")
	if err != nil {
		t.Fatalf("%v", err)
	}
	return data
}

func TestAStoredStateStaysReadable(t *testing.T) {
	s := decoded(t, stored(t))
	props, _ := s.Props(Scope{Type: "t", Bucket: "b"})
	before := must(t)(s.Cancel())
	updated, _ := before.Named("n1")
	got := []int64{
		int64(s.Cluster()), int64(s.Epoch()), int64(s.Partitions()), int64(s.Replicas()), int64(before.Replicas()),
		int64(s.Fate(5)), int64(s.Fate(6)), s.Swept(), s.Horizon(), int64(updated.Weight),
	}
	want := []int64{7, 14, 8, 2, 3, int64(Removed), int64(Left), 20, 10, 1}
	if !reflect.DeepEqual(got, want) || props["k"] != "v" || updated.Zone != "z1" || !before.Moving() {
		t.Fatalf("got %v, %v and %+v; want %v", got, props, updated, want)
	}
}

func TestUnknownFieldsAreSkipped(t *testing.T) {
	var fields map[string]msgpack.RawMessage
	if err := codec.Decode(stored(t), &fields); err != nil {
		t.Fatal(err)
	}
	fields["later"] = codec.Append(nil, []int{1})
	data := codec.Append(nil, fields)
	if !bytes.Equal(encoded(t, decoded(t, data)), encoded(t, decoded(t, stored(t)))) {
		t.Fatal("an unknown field changed the state")
	}
}

func TestBrokenStatesAreRefused(t *testing.T) {
	for want, damage := range map[string]func(*storedState){
		"cluster ID is zero": func(s *storedState) { s.Cluster = 0 },
		"the layout of":      func(s *storedState) { s.Epoch = 0 },
		"0 replicas":         func(s *storedState) { s.Replicas = 0 },
		"10 replicas":        func(s *storedState) { s.OldReplicas = 10 },
		"0 partitions":       func(s *storedState) { s.Owners, s.Next, s.Since = nil, nil, nil },
		"differ in length":   func(s *storedState) { s.Since = s.Since[1:] },
		"dates from epoch 0": func(s *storedState) { s.Since[0] = 0 },
		"same ID":            func(s *storedState) { s.Members[0].ID = s.Members[1].ID },
		"are named":          func(s *storedState) { s.Members[0].Name = s.Members[1].Name },
		"unknown phase":      func(s *storedState) { s.Members[0].Phase = 3 },
		"before the move":    func(s *storedState) { s.Members[0].OldWeight = -1 },
		"also a former":      func(s *storedState) { s.Left[0] = s.Members[0].ID },
		"listed twice":       func(s *storedState) { s.Left = s.Removed },
		"no member stays":    func(s *storedState) { s.Members = nil },
		"cannot be owned":    func(s *storedState) { s.Owners[0][0] = 99 },
		"on one node":        func(s *storedState) { s.Next[0] = []uint64{0, 0} },
		"number of copies":   func(s *storedState) { s.Next[0] = []uint64{0} },
		"does not stay":      func(s *storedState) { s.Next[0] = []uint64{0, 5} },
		"lost the majority":  func(s *storedState) { s.Owners[0] = []uint64{5} },
		"where it is":        func(s *storedState) { s.Owners[0] = s.Next[0] },
	} {
		var in storedState
		if err := codec.Decode(stored(t), &in); err != nil {
			t.Fatal(err)
		}
		damage(&in)
		refused(t, want)(nil, new(State).UnmarshalBinary(codec.Append(nil, &in)))
	}
}

func FuzzUnmarshal(f *testing.F) {
	f.Add(stored(f))
	f.Add(encoded(f, settled(f, 2, 1, 2, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := new(State)
		if s.UnmarshalBinary(data) != nil {
			return
		}
		for p := range Partition(s.Partitions()) {
			required, optional, need := s.Sources(p)
			if len(required)+len(optional) < need || len(s.Fallbacks(p)) >= len(s.Members()) {
				t.Fatalf("partition %d is unusable: %v", p, s.Placement(p))
			}
		}
		survives := func(next *State, err error) {
			if err == nil && !bytes.Equal(encoded(t, decoded(t, encoded(t, next))), encoded(t, next)) {
				t.Fatal("a state changed in a round trip")
			}
		}
		id := s.Voters()[0]
		survives(s, nil)
		survives(s.Cancel())
		survives(s.Finish())
		survives(s.Join(node(77)))
		survives(s.Update(node(id)))
		survives(s.Leave(id, true))
		survives(s.Depart(id))
		survives(s.Remove(id, true))
		survives(s.Replace(id, node(77), true))
		survives(s.SetReplicas(MaxReplicas))
		survives(s.Recover(s.Cluster()+1, id))
	})
}
