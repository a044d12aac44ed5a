package ring

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	long := strings.Repeat("x", 64)
	for m, valid := range map[Member]bool{
		{Name: "aZ0._-@", Weight: 1}:           true,
		{Name: long, Zone: long, Weight: 1000}: true,
		{Weight: 1}:                            false,
		{Name: long + "x", Weight: 1}:          false,
		{Name: "é", Weight: 1}:                 false,
		{Name: "a\n", Weight: 1}:               false,
		{Name: "a", Zone: "b c", Weight: 1}:    false,
		{Name: "a"}:                            false,
		{Name: "a", Weight: 1001}:              false,
	} {
		if err := m.Validate(); (err == nil) != valid {
			t.Errorf("%+v: %v", m, err)
		}
	}
}

func TestLocateCutsEqualArcsByTheHighBits(t *testing.T) {
	s := settled(t, 1, 1, 3, 1)
	for hash, want := range map[uint64]Partition{
		0: 0, 0x55555555_ffffffff: 0, 0x55555556_00000000: 1, 0xaaaaaaaa_ffffffff: 1, 0xaaaaaaab_00000000: 2, math.MaxUint64: 2,
	} {
		if got := s.Locate(hash); got != want {
			t.Errorf("%x is in partition %d, want %d", hash, got, want)
		}
	}
}

func TestReadingAMove(t *testing.T) {
	s := settled(t, 8, 1, 3, 3).draft()
	s.members[s.index[2]].Phase = Leaving
	s.drop(3, Removed)
	s.placements = []Placement{
		{Owners: []NodeID{7, 1, 5}},
		{Owners: []NodeID{1, 2, 3}, Next: []NodeID{4, 1, 5}},
		{Owners: []NodeID{8, 2, 4}, Next: []NodeID{8, 6, 4}},
	}
	required, optional, need := s.Sources(1)
	for name, c := range map[string][2][]NodeID{
		"all":       {s.Placement(1).All(), {1, 2, 3, 4, 5}},
		"fallbacks": {s.Fallbacks(1), {8, 7, 6}},
		"required":  {required, {2}},
		"optional":  {optional, {1}},
		"beyond":    {s.Placement(3).All(), nil},
	} {
		if !slices.Equal(c[0], c[1]) {
			t.Errorf("%s: got %v, want %v", name, c[0], c[1])
		}
	}
	if _, _, still := s.Sources(0); need != 2 || still != 0 || !slices.Equal(s.Held(5), []Partition{0, 1}) {
		t.Errorf("need %d and %d, held %v", need, still, s.Held(5))
	}
	if n := testing.AllocsPerRun(10, func() { s.Placement(s.Locate(0)).All() }); n != 0 {
		t.Errorf("routing allocates %v times", n)
	}
}

func TestProps(t *testing.T) {
	ok, scope := must(t), Scope{Type: "t", Bucket: "b"}
	start := settled(t, 1, 1, 4, 1)
	given := map[string]string{"k": "v"}
	s := ok(start.WithProps(scope, given))
	given["k"] = "changed"
	if props, _ := s.Props(scope); props["k"] != "v" || s.Layout() != start.Layout() {
		t.Fatalf("props %v, layout %d", props, s.Layout())
	}
	s = decoded(t, encoded(t, ok(s.WithProps(scope, map[string]string{}))))
	if props, exists := s.Props(scope); !exists || props == nil || len(props) != 0 {
		t.Fatalf("an empty scope became %v, %v", props, exists)
	}
	s = ok(s.WithProps(scope, nil))
	if _, exists := s.Props(scope); exists || ok(s.WithProps(scope, nil)) != s {
		t.Fatal("the scope was not deleted exactly once")
	}
}

func TestPropsAreBounded(t *testing.T) {
	ok, s := must(t), settled(t, 1, 1, 4, 1)
	refused(t, "the limit is 1048576")(s.WithProps(Scope{Type: "t"}, map[string]string{"k": strings.Repeat("v", maxEntryBytes)}))
	large := map[string]string{"k": strings.Repeat("v", maxEntryBytes-2*overheadBytes-2)}
	for i := range maxPropsBytes / maxEntryBytes {
		s = ok(s.WithProps(Scope{Bucket: string(rune('0' + i))}, large))
	}
	refused(t, "the limit is 67108864")(s.WithProps(Scope{Type: "t"}, map[string]string{}))

	s = settled(t, 1, 1, 4, 1)
	entries := make([]Entry, MaxScopes)
	for i := range entries {
		entries[i] = Entry{Key: Key{Scope: Scope{Bucket: strconv.Itoa(i)}}, Props: map[string]string{}}
	}
	s.catalog = s.catalog.with(entries...)
	refused(t, "the limit is 100000")(s.WithProps(Scope{Type: "t"}, map[string]string{}))
	ok(s.WithProps(Scope{Bucket: "7"}, map[string]string{"k": "v"}))
	ok(ok(s.WithProps(Scope{Bucket: "7"}, nil)).WithProps(Scope{Type: "t"}, map[string]string{}))
}
