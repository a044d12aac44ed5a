package history

import (
	"testing"
	"time"
)

func TestACounterShowsExactlyItsIncrements(t *testing.T) {
	at := func(start time.Duration, kind Kind, outcome Outcome) Op {
		return Op{Kind: kind, Outcome: outcome, Majority: true, Start: start, End: start + 1}
	}
	increments := []Count{{Op: at(0, Put, OK), Digit: 0}, {Op: at(0, Put, Unknown), Digit: 1}, {Op: at(0, Put, NotApplied), Digit: 2}, {Op: at(50, Put, OK), Digit: 3}}
	for _, c := range []struct {
		first, second int64
		want          Rule
	}{{1, 1, ""}, {1, 1 + 4, ""}, {0, 1, Lost}, {1 + 4, 1, Lost}, {1, 2, CountedTwice}, {1, 1 + 16, Phantom}, {1, 1 + 64, Phantom}} {
		h := History{Counts: append([]Count{{Op: at(10, Get, OK), Total: c.first}, {Op: at(20, Get, OK), Total: c.second}}, increments...)}
		var got Rule
		for _, v := range h.Check() {
			got = v.Rule
		}
		if got != c.want {
			t.Errorf("reads of %d and then %d break the rule %q, want %q", c.first, c.second, got, c.want)
		}
	}
}
