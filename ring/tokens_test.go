package ring

import (
	"maps"
	"strings"
	"testing"
)

func TestTokensLastUntilDeleted(t *testing.T) {
	ok := must(t)
	one := ok(settled(t, 3, 1, 8, 3).WithToken("a", "first"))
	two := ok(one.WithToken("b", "second"))
	both := map[string]string{"a": "first", "b": "second"}
	for name, s := range map[string]*State{
		"storing": decoded(t, encoded(t, two)), "a join": ok(two.Join(node(4))), "recovery": ok(two.Recover(8, 1)),
	} {
		if got := maps.Collect(s.Tokens()); !maps.Equal(got, both) {
			t.Errorf("after %s the tokens are %v", name, got)
		}
	}
	deleted := ok(two.WithToken("a", ""))
	if got := maps.Collect(deleted.Tokens()); !maps.Equal(got, map[string]string{"b": "second"}) {
		t.Errorf("after a delete the tokens are %v", got)
	}
	if !maps.Equal(maps.Collect(two.Tokens()), both) || len(maps.Collect(one.Tokens())) != 1 {
		t.Error("an earlier state has changed")
	}
	if ok(two.WithToken("b", "second")) != two || ok(deleted.WithToken("a", "")) != deleted {
		t.Error("repeating a change made an epoch")
	}
}

func TestTokensAreBounded(t *testing.T) {
	full := must(t)(settled(t, 1, 1, 8, 3).WithToken("a", strings.Repeat("x", maxTokenBytes-1)))
	refused(t, "revoke some")(full.WithToken("b", "x"))
}
