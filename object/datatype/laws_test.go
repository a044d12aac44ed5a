package datatype

import (
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

var names = rapid.SampledFrom([]string{"", "a", "ab"})

func anyOp(t *rapid.T, kind Kind, depth int, fieldKinds []Kind) Op {
	op := Op{Kind: kind}
	switch kind {
	case Counter:
		op.Increment = rapid.Int64Range(-9, 9).Draw(t, "increment")
	case Register:
		op.Register = names.Draw(t, "text")
	case Flag:
		op.Flag = rapid.Bool().Draw(t, "flag")
	case Set:
		op.Removes = rapid.SliceOfN(names, 0, 1).Draw(t, "removes")
		fallthrough
	case GSet, HLL:
		op.Adds = rapid.SliceOfN(names, 0, 2).Draw(t, "adds")
	case Map:
		f := Field{names.Draw(t, "name"), rapid.SampledFrom(fieldKinds).Draw(t, "kind")}
		if depth == 2 || rapid.IntRange(0, 3).Draw(t, "removes") == 0 {
			op.RemoveFields = []Field{f}
		} else {
			op.Updates = []FieldOp{{f.Name, anyOp(t, f.Kind, depth+1, fieldKinds)}}
		}
	}
	return op
}

var (
	wholeKinds = rapid.SampledFrom([]Kind{Counter, Set, GSet, Map, HLL})
	// A counter in a map is left out, as a removal that races with a fold may spare what it saw.
	exactFields = []Kind{Set, Register, Flag, Map}
	allFields   = append([]Kind{Counter}, exactFields...)
)

// Three replicas take updates and merge at random, once with folds and once without.
func TestFoldingAndTheOrderOfMergesChangeNoValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var w world
		var plain, folded [3]object.Object
		var lastFold, lastFoldPlain object.Object
		kind, replica := wholeKinds.Draw(t, "kind"), rapid.IntRange(0, 2)
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			switch i, j := replica.Draw(t, "at"), replica.Draw(t, "other"); rapid.IntRange(0, 3).Draw(t, "step") {
			case 0:
				plain[i], folded[i] = plain[i].Merge(plain[j]), folded[i].Merge(folded[j])
			case 1: // agreement makes each fold see the one before
				plain[i], folded[i] = plain[i].Merge(lastFoldPlain), w.fold(folded[i].Merge(lastFold))
				lastFoldPlain, lastFold = plain[i], folded[i]
			default:
				op, same := anyOp(t, kind, 0, exactFields), w
				plain[i], folded[i] = same.update(plain[i], vclock.Actor(i+1), op, plain[j]), w.update(folded[i], vclock.Actor(i+1), op, folded[j])
			}
			for i := range plain {
				if got, want := valueOf(folded[i]), valueOf(plain[i]); !reflect.DeepEqual(got, want) {
					t.Fatalf("replica %d has %s, and without folds %s", i, show(got), show(want))
				}
			}
		}
		one, other := folded[0].Merge(folded[1]).Merge(folded[2]), folded[2].Merge(folded[1].Merge(folded[0]).Merge(folded[2]))
		if !reflect.DeepEqual(valueOf(one), valueOf(other)) {
			t.Fatalf("one order of merges gives %s, and another %s", show(valueOf(one)), show(valueOf(other)))
		}
	})
}

// A model is a value kept in Go's own maps, for one client that reads before each update.
type model struct {
	Value
	members map[string]bool
	fields  map[Field]*model
}

func (m *model) apply(op Op) {
	if m.Kind == 0 {
		*m = model{Value{Kind: op.Kind}, map[string]bool{}, map[Field]*model{}}
	}
	m.Counter, m.Register, m.Flag = m.Counter+op.Increment, op.Register, op.Flag
	for _, member := range op.Removes {
		delete(m.members, member)
	}
	for _, member := range op.Adds {
		m.members[member] = true
	}
	for _, f := range op.RemoveFields {
		delete(m.fields, f)
	}
	for _, u := range op.Updates {
		f := Field{u.Name, u.Kind}
		if m.fields[f] == nil {
			m.fields[f] = &model{}
		}
		m.fields[f].apply(u.Op)
	}
}

func (m *model) matches(v Value) bool {
	same := m.Counter == v.Counter && m.Register == v.Register && m.Flag == v.Flag && len(m.fields) == len(v.Fields) && len(m.members) == len(v.Members)+int(v.Estimate)
	for _, member := range v.Members {
		same = same && m.members[member]
	}
	for _, f := range v.Fields {
		same = same && m.fields[Field{f.Name, f.Kind}] != nil && m.fields[Field{f.Name, f.Kind}].matches(f.Value)
	}
	return same
}

func TestOneClientSeesOrdinarySetsAndMapsThroughFoldsAndRestores(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var w world
		var o object.Object
		var m model
		kind := wholeKinds.Draw(t, "kind")
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			op := anyOp(t, kind, 0, allFields)
			m.apply(op)
			o = w.update(o, vclock.Actor(rapid.IntRange(1, 2).Draw(t, "actor")), op, o)
			switch rapid.IntRange(0, 5).Draw(t, "then") {
			case 0, 1:
				o = w.fold(o)
			case 2:
				restored := must(ParsePortable(must(Collapse(o)).Siblings[0].Content))
				o = object.Object{}.Write(w.sibling(folder, restored), vclock.Clock{})
			}
			if got := valueOf(o); !m.matches(got) {
				t.Fatalf("after %+v the value is %s", op, show(got))
			}
		}
		if v := valueOf(o); kind != HLL && !reflect.DeepEqual(must(ValueOf(must(v.Portable()))), v) {
			t.Fatalf("%s does not survive its portable form", show(v))
		}
	})
}

func TestNeitherAValueNorItsContextGrowsWithItsUpdates(t *testing.T) {
	for _, ops := range [][]Op{{count(1)}, {add("a", "b"), remove("a")}, {in("c", count(1)), in("r", assign("x")), in("f", flag(true)), drop("r", Register)}} {
		var w world
		w.now = 1 << 40
		var o object.Object
		var sizes []int
		for range 200 {
			for range 5 {
				o = w.apply(o, ops...)
			}
			o = w.fold(o)
			sizes = append(sizes, o.Size()+len(must(Of(o)).Context().Token(object.Key{})))
		}
		if sizes[199] > sizes[40]+4 {
			t.Errorf("a %s has grown from %d to %d bytes", ops[0].Kind, sizes[40], sizes[199])
		}
	}
}

// Each run of an owner is a new actor, and so is each update that a fallback mints.
func TestAValueDoesNotGrowWithItsActors(t *testing.T) {
	var w world
	w.now = 1 << 40
	var o, recent object.Object
	var sizes []int
	for actor := range vclock.Actor(300) {
		recent, o = o, w.update(w.update(o, 1000+actor, in("c", count(1)), o), 1000+actor, in("s", add("a")), o)
		o.Clock = o.Clock.WithFloor(w.now)
		o = w.fold(o)
		sizes = append(sizes, o.Size())
	}
	if sizes[299] > sizes[50]+4 {
		t.Errorf("the map has grown from %d to %d bytes", sizes[50], sizes[299])
	}
	want(t, o, "{c:300 s:[a]}")
	want(t, w.update(o, 1, drop("c", Counter), recent), "{c:1 s:[a]}")
	want(t, w.apply(o, drop("c", Counter), in("s", remove("a"))), "{s:[]}")
}

func TestASnapshotOfASetDoesNotGrowWithTheBacklogThatItFolds(t *testing.T) {
	size := func(updates int) int {
		w := world{now: 1 << 40}
		return w.fold(w.apply(object.Object{}, slices.Repeat([]Op{add("a", "b")}, updates)...)).Size()
	}
	if few, many := size(3), size(100); many > few {
		t.Errorf("the set has grown from %d to %d bytes", few, many)
	}
}

func FuzzAPortableValueIsRefusedOrKept(f *testing.F) {
	var w world
	for _, op := range []Op{count(3), in("m", in("s", add("a"))), {Kind: HLL, Adds: []string{"a"}}} {
		f.Add(uint8(op.Kind), must(Collapse(w.apply(object.Object{}, op))).Siblings[0].Content.Value)
	}
	f.Fuzz(func(t *testing.T, kind uint8, value []byte) {
		given := &object.Content{MediaType: Kind(kind).MediaType(), Value: value}
		if !IsPortable(given) {
			return
		}
		stored, err := ParsePortable(given)
		if err != nil {
			return
		}
		o := object.Object{}.Write(object.Sibling{Dot: vclock.Dot{Actor: 1, Time: 1}, Content: stored}, vclock.Clock{})
		if got, want := valueOf(o), must(ValueOf(given)); !reflect.DeepEqual(got, want) {
			t.Fatalf("%s is stored as %s", show(want), show(got))
		}
	})
}
