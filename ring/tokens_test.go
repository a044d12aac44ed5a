package ring

import (
	"maps"
	"slices"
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

func TestTokensAreFoundByHashAndByName(t *testing.T) {
	ok := must(t)
	const app, apple = `{"name":"app"}`, `{"name":"apple","grants":[]}`
	s := ok(ok(settled(t, 1, 1, 8, 3).WithToken("z", app)).WithToken("a", apple))
	if s.Token("a") != apple || s.Token("b") != "" || !slices.Equal(s.TokensNamed("app"), []string{"z"}) || s.TokensNamed("ap") != nil {
		t.Fatalf("the tokens are %v, and app is %q", maps.Collect(s.Tokens()), s.TokensNamed("app"))
	}
	revoked := ok(s.WithToken("z", ""))
	if revoked.TokensNamed("app") != nil || revoked.SharesTokens(s) || ok(s.Apply(revoked.Since(s.Epoch()))).SharesTokens(s) {
		t.Fatal("a revoked token lives on")
	}
	later := ok(ok(s.WithProps(Scope{Type: "t"}, map[string]string{})).Join(node(2)))
	if !later.SharesTokens(s) || !ok(s.Apply(later.Since(s.Epoch()))).SharesTokens(s) {
		t.Fatal("a change that touched no token has outdated them")
	}
}

func TestTokensAreBounded(t *testing.T) {
	s, large := settled(t, 1, 1, 8, 3), strings.Repeat("x", maxEntryBytes-1)
	for i := range maxTokenBytes / maxEntryBytes {
		s = must(t)(s.WithToken(string(rune('a'+i)), large))
	}
	refused(t, "revoke some")(s.WithToken("z", "x"))
	must(t)(must(t)(s.WithToken("a", "")).WithToken("z", "x"))
}

func TestSeveralTokensChangeInOneEpoch(t *testing.T) {
	const app = `{"name":"app"}`
	ok := must(t)
	s := ok(settled(t, 1, 1, 8, 3).WithToken("old", app))
	next := ok(s.WithTokens(map[string]string{"old": "", "b": app, "a": app}))
	learnt := ok(s.Apply(next.Since(s.Epoch())))
	if got := learnt.TokensNamed("app"); learnt.Epoch() != s.Epoch()+1 || !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("epoch %d became %d, with the hashes %q", s.Epoch(), learnt.Epoch(), got)
	}
}
