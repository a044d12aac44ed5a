package admin

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/ring"
)

// A change is tried again on each state that overtakes it, and also after it has taken effect.
func TestAChangeToATokenFollowsItThroughARotationButNotToItsNamesake(t *testing.T) {
	ok := func(state *ring.State, err error) *ring.State {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return state
	}
	const app = `{"name":"app","grants":[]}`
	var a Admin
	created := ok(ok(ring.Found(1, ring.Member{ID: 1, Name: "a", Weight: 1}, 1, 3)).WithToken("first", app))
	slow, quick := tokenRef{name: "app"}, tokenRef{name: "app"}
	slow.secretsIn(created)

	rotated := ok(a.rotate(created, &quick, "second", time.Time{}))
	if ok(a.rotate(rotated, &quick, "second", time.Time{})) != rotated {
		t.Error("a rotation took effect twice")
	}
	if got := slices.Collect(maps.Keys(slow.secretsIn(rotated))); !slices.Equal(got, []string{"second"}) {
		t.Errorf("a revocation that a rotation has overtaken would delete %q", got)
	}
	reused := ok(rotated.WithTokens(map[string]string{"second": "", "other": app}))
	if got := slow.secretsIn(reused); len(got) > 0 {
		t.Errorf("it would delete %v of another token", got)
	}
}
