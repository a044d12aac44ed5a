package history

import (
	"strings"
	"testing"
)

var (
	anyMode      = []Mode{Register, Siblings, Changing}
	registerMode = []Mode{Register}
	siblingMode  = []Mode{Siblings}
	changingMode = []Mode{Changing}
)

func TestBadHistoriesBreakTheirRule(t *testing.T) {
	for _, c := range []struct {
		name   string
		modes  []Mode
		rule   Rule
		script string
	}{
		{"a value that nobody wrote", anyMode, Phantom, "put a; get b weak"},
		{"a value from the future", anyMode, Phantom, "get a; put a"},
		{"a refused write is seen", anyMode, RefusedSeen, "put a not-applied; put a not-applied; get a weak"},
		{"a refused try is seen before its retry", anyMode, RefusedSeen, "put a not-applied; get a; put a"},
		{"a refused delete takes effect", anyMode, Lost, "put a; get a; delete d #2 not-applied; get"},
		{"twins are both shown", siblingMode, Malformed, "put a; get a a"},
		{"a register has siblings", registerMode, Malformed, "put a; put b; get a b"},

		{"an acknowledged write is missing", anyMode, Lost, "put a; get"},
		{"a shown write is missing", anyMode, Lost, "put a unknown; get a; get"},
		{"a blind write replaces a sibling", siblingMode, Lost, "put a; put b; get b"},
		{"an old context replaces a newer sibling", siblingMode, Lost, "put a; get a; put b; put c #2; get c"},
		{"a write replaces before it begins", anyMode, Lost, "put a; get a; get; delete d #2"},
		{"a failed write replaces but is not there", anyMode, Lost, "put a; get a; put b #2 unknown; get"},
		{"an earlier delete takes a later write", anyMode, Lost, "put a; delete d unknown; put b; get"},
		{"a delete beats a write that had seen it", anyMode, Lost, "put a; get a; delete d #2; get; put b #4; get skewed"},
		{"a weak write never spreads", anyMode, Lost, "put a weak; get settled"},
		{"a stale read", registerMode, Lost, "put a; put b; get a"},

		{"riak_kv#1754", anyMode, Resurrected, "put a @1-99; get a; put b #2; get b; put c #4; get a"},
		{"a retry brings a value back", anyMode, Resurrected, "put a unknown; get a; put b #2; put a; get a"},
		{"a swap drops a plain write", registerMode, NotLinearizable, "put a; get a; put c if-unchanged #2 @30-60; put b @35-50; get c @70-75"},
		{"a write that asks for any value is lost", []Mode{Siblings}, Lost, "put a; get a; put b; put c if-present #2; get b"},
		{"a sloppy retry brings a value back", registerMode, NotLinearizable, "put a; put b; put a sloppy; get a"},
		{"a slow clock loses to its own context", anyMode, Resurrected, "put a; get a; put b #2; get a skewed"},
		{"a deleted value returns", anyMode, Resurrected, "put a; get a; delete d #2; get a"},
		{"a value deleted without a context returns", anyMode, Resurrected, "put a; delete d; get a"},
		{"a value outlives a shown replacement", anyMode, Resurrected, "put a; get a; put b #2 unknown; get b; get a"},
		{"a value stands beside its replacement", siblingMode, FalseSibling, "put a; get a; put b #2 unknown; get a b"},
		{"a value stands beside a later one", siblingMode, FalseSibling, "put a; get a; put b #2; get b; put c #4; get a c @26-99"},

		{"a delete comes and goes", anyMode, WentBack, "put a; get a; delete d #2 unknown; get; get a"},
		{"skewed reads go to and fro", registerMode, WentBack, "put a skewed; put b; get b; get a"},
		{"concurrent reads disagree on the order", registerMode, NotLinearizable, "put a @1-5; put b @1-5; get a @10-30; get b @10-30"},
		{"one unknown delete acts twice", registerMode, NotLinearizable, "delete d unanswered; put a; get; put b; get"},
		{"a weak write acts twice", registerMode, Lost, "put a weak; get a; put b; get a"},

		{"two swaps of one version", anyMode, TwoWinners, "put a; get a; put b #2 if-unchanged @30-45; put c #2 if-unchanged @30-45 skewed"},
		{"two creates side by side", siblingMode, TwoWinners, "put a if-absent @1-5; put b if-absent @1-5; get a b"},
		{"two creates of a register", registerMode, NotLinearizable, "put a if-absent @1-5; put b if-absent @1-5"},
		{"a create misses a value", anyMode, Lost, "put a; put b if-absent"},
		{"a swap misses a delete", anyMode, Resurrected, "put a; get a; delete d #2; put b #2 if-unchanged"},
		{"a swap destroys a plain write", registerMode, NotLinearizable, "put a; get a; put b #2 if-unchanged @30-65; put c; get c; get b @70-75"},
		{"a refused write lands late", anyMode, RefusedSeen, "put x; put a if-absent unknown; put a if-absent refused; get a"},
		{"a success is then refused", anyMode, VerdictChanged, "put a if-absent; put a if-absent refused"},
		{"a create is refused for no reason", registerMode, NotLinearizable, "put a if-absent refused"},
		{"a swap is refused for no reason", registerMode, NotLinearizable, "put a; get a; put b #2 if-unchanged refused"},
		{"what a refusal saw goes away", registerMode, NotLinearizable, "put a unknown; put b if-absent refused; get"},
		{"a lease is taken early", anyMode, Lost, "put a if-absent ttl=100; put b if-absent"},
		{"a lease is renewed late", registerMode, NotLinearizable, "put a if-absent ttl=12; get a; put b #2 if-unchanged"},
		{"a fence goes back", anyMode, BadFence, "put a if-absent fence=9; get a; put b #2 if-unchanged"},
		{"a retry gets another fence", anyMode, BadFence, "put a if-absent; put a if-absent"},
	} {
		for _, mode := range c.modes {
			if got := script(t, mode, c.script).Check(); len(got) != 1 || got[0].Rule != c.rule {
				t.Errorf("%s, in %s mode: got %v, want %q", c.name, mode, got, c.rule)
			}
		}
	}
}

func TestGoodHistoriesPass(t *testing.T) {
	for _, c := range []struct {
		name   string
		modes  []Mode
		script string
	}{
		{"one client", anyMode, "get; put a; get a; put b #3; get b; delete d #5; get; put c #7; get c; delete e; get settled"},
		{"a read during a write sees either", anyMode, "put a; get a; put b #2 @30-60; get a; get b"},
		{"an unknown write never lands", anyMode, "put a; get a; put b #2 unknown; get a settled"},
		{"an unknown write lands late", anyMode, "put a unknown; get; get a"},
		{"an unknown delete lands late", anyMode, "put a; get a; delete d #2 unknown; get a; get"},
		{"an unanswered delete begins late", anyMode, "delete d unanswered; put a; get"},
		{"an unseen write is replaced in turn", anyMode, "put a; get a; put b #2 unknown; get b weak; put c #4; get c"},
		{"a failed read says nothing", anyMode, "put a; get unknown; get a"},
		{"a refused try follows a lost answer", anyMode, "put a unknown; put a not-applied; get a"},
		{"a late retry has no effect", anyMode, "put a; get a; put b #2; put a; get b"},

		{"weak reads are stale", anyMode, "put a; get a; put b #2; get b; get a weak; get weak"},
		{"a weak write is not seen at once", anyMode, "put a weak; get; get a settled"},
		{"a weak write goes with its disk", anyMode, "put a weak lost-copies; get settled"},
		{"a twin outlives a write after a weak read", siblingMode, "put a; get a weak; put b #2; get b; get a b"},
		{"a weak delete misses a value", siblingMode, "put a; delete d weak; get a"},

		{"blind writes are siblings", siblingMode, "put a; put b; get a b; put c #3; get c"},
		{"a delete spares what it has not seen", siblingMode, "put a; get a; put b; delete d #2; get b"},
		{"the last write wins", registerMode, "put a; put b; get b"},
		{"a slow clock loses", registerMode, "put a skewed; put b; get a"},
		{"a fast clock's delete wins", registerMode, "put a; delete d skewed; put b; get"},
		{"an early retry is ordered anew", registerMode, "put a unknown @1-2; put b @3-45; put a @4-55; get a @10-15; get b @20-25; get a"},
		{"a swap of a sloppy value drops a plain write", registerMode, "put a sloppy; get a; put c if-unchanged #2 @30-60; put b @35-50; get c @70-75"},
		{"a create after a sloppy delete drops a plain write", registerMode, "put a; delete d sloppy; get; put c if-absent @40-70; put b @45-60; get c @80-85"},
		{"a write that asks for any value replaces only its context", []Mode{Siblings}, "put a; get a; put b; put c if-present #2; get b c"},
		{"a sloppy retry gives way when its first try turns up", registerMode, "put a unknown; put b; put a sloppy; get a; get b"},
		{"an early retry is not", registerMode, "put a unknown; put b; put a; get b"},
		{"a retry gets its first answer", anyMode, "put a if-absent; get a; put b #2 if-unchanged; put a if-absent fence=1; get b"},
		{"an unknown write causes a refusal", anyMode, "put a unknown; put b if-absent refused"},
		{"an unknown delete causes a refusal", anyMode, "put a; get a; delete d unknown; put b #2 if-unchanged refused"},
		{"a swap proves the write that it replaced", anyMode, "put a weak; get a weak; put b #2 if-unchanged; get b"},
		{"an abandoned plain write beats a later swap", registerMode, "put a; get a; put b unknown; put c #2 if-unchanged; get b"},
		{"a lease expires and is taken", anyMode, "put a if-absent ttl=15; put b if-absent refused; put c if-absent; get c"},
		{"a renewal lands just after the expiry", registerMode, "put a if-absent ttl=25; get a; put b #2 if-unchanged @30-50; get; get b @60-65"},
		{"a mode hides a sibling for a while", changingMode, "put a; put b; get b; get a b"},
		{"a mode replaces all siblings", changingMode, "put a; put b; get a b; put c; get c settled"},
	} {
		for _, mode := range c.modes {
			if err := script(t, mode, c.script).Err(); err != nil {
				t.Errorf("%s, in %s mode: %v", c.name, mode, err)
			}
		}
	}
}

func TestKeysAreJudgedApart(t *testing.T) {
	h := script(t, Siblings, "put a; get; put b; get")
	h.Ops[1].Key, h.Ops[2].Key, h.Ops[3].Key = "other", "other", "other"
	if got := h.Check(); len(got) != 1 || got[0].Key != "other" || got[0].Ops[0].ID != 4 {
		t.Errorf("got %v, want only operation 4 on the other key", got)
	}
}

func TestPrintListsAKeyInOrderOfTime(t *testing.T) {
	h := script(t, Register, "get a @20-25; put a unknown @10-15; put b")
	h.Ops[2].Key = "other"
	var out strings.Builder
	if err := h.Print(&out, "k"); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) != 2 || !strings.Contains(lines[0], `put "a" = unknown`) || !strings.Contains(lines[1], `get = ["a"]`) {
		t.Errorf("got\n%s", &out)
	}
}

func TestPictureShowsOnlyRegisters(t *testing.T) {
	var page strings.Builder
	if err := script(t, Register, "put a; put b; get a").Picture(&page, "k"); err != nil || !strings.Contains(page.String(), `#3 get \"a\"`) {
		t.Errorf("the picture lacks the stale read: %v", err)
	}
	if err := script(t, Siblings, "put a").Picture(&page, "k"); err == nil {
		t.Error("a sibling bucket was drawn as a register")
	}
}
