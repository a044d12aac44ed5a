package history

import "testing"

func TestBadQueriesBreakTheirRule(t *testing.T) {
	for _, c := range []struct {
		name   string
		modes  []Mode
		rule   Rule
		script string
	}{
		{"a key that nobody wrote", anyMode, Phantom, "list k"},
		{"a term that nobody wrote", anyMode, Phantom, "put a +x; find x y"},
		{"a row from the future", anyMode, Phantom, "find x; put a +x"},
		{"a refused write is listed", anyMode, Phantom, "put a not-applied; list k"},
		{"a key of another bucket", anyMode, Malformed, "put a; list k other"},
		{"a row twice", anyMode, Malformed, "put a +x; find x x"},
		{"rows out of order", anyMode, Malformed, "put a +x +y; find y x"},
		{"a page repeats the last one's row", anyMode, Malformed, "put a +x +y; find x more; find >x x y"},
		{"the order is ignored", anyMode, Malformed, "put a +x +y; find desc x y"},
		{"a descending page repeats the last one's row", anyMode, Malformed, "put a +x +y; find desc y more; find desc >y y x"},
		{"a term out of range", anyMode, Malformed, "put a +x +~; find x ~"},

		{"an acknowledged key is not listed", anyMode, MissingRow, "put a; list"},
		{"a shown value is not found", anyMode, MissingRow, "put a +x unknown; get a; find"},
		{"an overwritten key is not listed", anyMode, MissingRow, "put a; get a; put b #2 @30-60; list"},
		{"a term that both values have is missing", anyMode, MissingRow, "put a +x; get a; put b +x #2 unknown; find"},
		{"a refused delete hides a key", anyMode, MissingRow, "put a; delete d not-applied; list"},
		{"a delete hides a key before it begins", anyMode, MissingRow, "put a; list; delete d"},
		{"a sibling's term is missing", siblingMode, MissingRow, "put a +x; put b +y; find y"},
		{"a part passes for the whole", anyMode, MissingRow, "put a +x +y; find x"},
		{"a page skips a row", anyMode, MissingRow, "put a +x +y; find y more"},
		{"a descending page starts at the wrong end", anyMode, MissingRow, "put a +x +y; find desc x more"},
		{"a row falls between descending pages", anyMode, MissingRow, "put a +x +y +z; find desc z more; find desc >z x"},
		{"a row falls between pages", anyMode, MissingRow, "put a +x +y +z; find x more; find >x z"},

		{"a deleted key is listed", anyMode, StaleRow, "put a; get a; delete d #2; list k"},
		{"a key deleted without a context is listed", anyMode, StaleRow, "put a; delete d; list k"},
		{"a changed term is found", anyMode, StaleRow, "put a +x; get a; put b +y #2; find x y"},
		{"a term outlives a blind write", registerMode, StaleRow, "put a +x; put b +y; find x y"},
		{"an unknown write outlives a later one", registerMode, StaleRow, "put a +x unknown; put b +y; find x y"},
		{"a key that a read found gone is listed", anyMode, StaleRow, "put a; get a; delete d #2 unknown; get; list k"},
	} {
		for _, mode := range c.modes {
			if got := script(t, mode, c.script).Check(); len(got) != 1 || got[0].Rule != c.rule {
				t.Errorf("%s, in %s mode: got %v, want %q", c.name, mode, got, c.rule)
			}
		}
	}
}

func TestGoodQueriesPass(t *testing.T) {
	for _, c := range []struct {
		name   string
		modes  []Mode
		script string
	}{
		{"one client", anyMode, "list; put a +x; list k; find x; get a; put b +y #5; find y; delete d; list; find"},
		{"pages", anyMode, "put a +x +y; find x more; find >x y more; find >y"},
		{"descending pages", anyMode, "put a +x +y; list desc k; find desc y more; find desc >y x more; find desc >x"},
		{"a term out of range is not owed", anyMode, "put a +x +~; find x"},
		{"a query during a change sees either term, both or none", anyMode, "put a +x; get a; put b +y #2 @30-99; find x; find y; find x y; find"},
		{"a term returns with a new value", anyMode, "put a +x; delete d; put b +x; find x"},
		{"an unknown write may show or not", anyMode, "put a unknown; list; list k"},
		{"an unknown delete may show or not", anyMode, "put a; delete d unknown; list k; list"},
		{"a weak write is not owed", anyMode, "put a weak; list"},
		{"a weak delete is not owed", anyMode, "put a; get a; delete d #2 weak; list k"},
		{"siblings keep their terms", siblingMode, "put a +x; put b +y; find x y"},
		{"one sibling keeps a shared term", siblingMode, "put a +x; get a; put b +x; delete d #2; find x"},
		{"a slow clock loses", registerMode, "put a +x skewed; put b +y; find x"},
		{"a hidden sibling keeps its term", changingMode, "put a +x; put b +y; get b; find x y"},
	} {
		for _, mode := range c.modes {
			if err := script(t, mode, c.script).Err(); err != nil {
				t.Errorf("%s, in %s mode: %v", c.name, mode, err)
			}
		}
	}
}
