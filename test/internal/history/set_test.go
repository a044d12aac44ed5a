package history

import (
	"testing"
	"time"
)

func TestASetKeepsAnAdditionUntilARemovalThatHasSeenIt(t *testing.T) {
	at := func(start int, kind Kind, write string, outcome Outcome) SetOp {
		return SetOp{Op{ID: start, Kind: kind, Write: write, Outcome: outcome, Majority: true, Start: time.Duration(start), End: time.Duration(start + 1)}, "a"}
	}
	read := func(start int, members ...string) SetOp {
		op := at(start, Get, "", OK)
		op.Values = members
		return op
	}
	after := func(basis int, op SetOp) SetOp {
		op.Basis = basis
		return op
	}
	added, again, removed := at(10, Put, "add", OK), at(40, Put, "again", OK), at(30, Delete, "remove", OK)
	for name, c := range map[string]struct {
		ops  []SetOp
		want Rule
	}{
		"kept":                        {[]SetOp{added, read(90, "a")}, ""},
		"lost":                        {[]SetOp{added, read(90)}, Lost},
		"never added":                 {[]SetOp{at(10, Put, "add", NotApplied), read(90, "a")}, Phantom},
		"removed":                     {[]SetOp{added, removed, read(90)}, ""},
		"perhaps removed":             {[]SetOp{added, at(30, Delete, "remove", Unknown), read(80, "a"), read(90)}, ""},
		"not removed":                 {[]SetOp{added, removed, read(90, "a")}, Resurrected},
		"added again":                 {[]SetOp{added, removed, again, read(90, "a")}, ""},
		"undone by a retried add":     {[]SetOp{at(10, Put, "add", Unknown), read(20, "a"), after(20, removed), at(40, Put, "add", OK), read(90, "a")}, Resurrected},
		"removed by a retry":          {[]SetOp{added, removed, again, at(50, Delete, "remove", OK), read(90)}, Lost},
		"removed with an old context": {[]SetOp{added, read(20, "a"), again, after(20, at(50, Delete, "remove", OK)), read(90)}, Lost},
	} {
		var got Rule
		for _, v := range (History{SetOps: c.ops}).Check() {
			got = v.Rule
		}
		if got != c.want {
			t.Errorf("%s: the history breaks the rule %q, want %q", name, got, c.want)
		}
	}
}
