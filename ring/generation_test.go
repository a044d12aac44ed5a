package ring

import (
	"maps"
	"slices"
	"testing"
)

func TestADropRaisesTheGenerationOfItsScopeAlone(t *testing.T) {
	ok := must(t)
	a, b, kind, typed := Scope{Bucket: "a"}, Scope{Bucket: "b"}, Scope{Type: "t"}, Scope{"t", "a"}
	first := ok(settled(t, 3, 1, 8, 3).WithProps(a, map[string]string{"w": "1"}))
	s, want := first, map[Scope]Generation{}
	for i, step := range []struct {
		dropped Scope
		raised  []Scope
	}{{a, []Scope{a}}, {typed, []Scope{typed}}, {kind, []Scope{kind, typed}}, {typed, []Scope{typed}}, {a, []Scope{a}}} {
		before := s
		s = ok(s.WithDrop(step.dropped, DropID(i)))
		for _, scope := range step.raised {
			want[scope] = Generation(s.Epoch())
		}
		whole, _ := s.Page(Key{}, 1<<20)
		for _, got := range []*State{s, decoded(t, encoded(t, s)), ok(first.Apply(s.Since(first.Epoch()))), ok(first.Apply(whole)), ok(s.WithProps(a, nil)), ok(s.Recover(8, 1))} {
			for _, scope := range []Scope{a, b, kind, typed} {
				if got.Generation(scope) != want[scope] {
					t.Fatalf("after dropping %v, %v is in generation %d; want %d", step.dropped, scope, got.Generation(scope), want[scope])
				}
			}
			if ok(got.WithDrop(step.dropped, DropID(i))) != got {
				t.Fatalf("a repeat has dropped %v again", step.dropped)
			}
			if news := maps.Collect(got.Drops(before.LastDrop())); len(news) != 1 || news[step.dropped] != got.LastDrop() || got.Level() != dropLevel {
				t.Fatalf("after dropping %v the new drops are %v, the last is %d, and the level is %d", step.dropped, news, got.LastDrop(), got.Level())
			}
		}
	}
	s = decoded(t, encoded(t, s))
	props, _ := s.Props(a)
	if _, has := s.Props(kind); has || props["w"] != "1" || !slices.Equal(s.Scopes(), []Scope{a}) || first.Level() != firstLevel {
		t.Errorf("drops have changed properties: %v has %v, the scopes are %v, and the level was %d", a, props, s.Scopes(), first.Level())
	}
}
