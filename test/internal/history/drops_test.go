package history

import (
	"testing"
	"time"
)

func TestEachLifeOfADroppedBucketIsCheckedAlone(t *testing.T) {
	const key = "/buckets/b/keys/k"
	put := func(name string, start, end time.Duration, outcome Outcome) Op {
		return Op{Key: key, Mode: Siblings, Kind: Put, Write: name, Start: start, End: end, Outcome: outcome, Majority: true}
	}
	get := func(start time.Duration, values ...string) Op {
		return Op{Key: key, Mode: Siblings, Kind: Get, Values: values, Start: start, End: start + 1, Outcome: OK, Majority: true}
	}
	// The drop lasts from 10 to 20.
	for name, c := range map[string]struct {
		ops  []Op
		want Rule
	}{
		"a dropped value is gone":           {[]Op{put("a", 1, 2, OK), get(30)}, ""},
		"a dropped value is shown":          {[]Op{put("a", 1, 2, OK), get(30, "a")}, Phantom},
		"a value is gone before the drop":   {[]Op{put("a", 1, 2, OK), get(5)}, Lost},
		"a later value is gone":             {[]Op{put("a", 21, 22, OK), get(30)}, Lost},
		"an overlapping write stays":        {[]Op{put("a", 9, 11, OK), get(30, "a")}, ""},
		"an overlapping write goes":         {[]Op{put("a", 19, 25, OK), get(30)}, ""},
		"a failed write lands after":        {[]Op{put("a", 1, 2, Unknown), get(30, "a")}, Phantom},
		"an unanswered write lands after":   {[]Op{put("a", 1, 2, Unanswered), get(30, "a")}, ""},
		"a retry of a failed write lands":   {[]Op{put("a", 1, 2, Unknown), put("a", 21, 22, OK), get(30, "a")}, ""},
		"a retry brings back what was held": {[]Op{put("a", 1, 2, OK), put("a", 21, 22, OK), get(30, "a")}, Phantom},
		"a retry brings back what was read": {[]Op{put("a", 1, 2, Unknown), get(5, "a"), put("a", 21, 22, OK), get(30, "a")}, Phantom},
	} {
		for i := range c.ops {
			c.ops[i].ID = i + 1
		}
		var got Rule
		for _, v := range (History{Ops: c.ops, Drops: []Drop{{"/buckets/b/", 10, 20}, {"/buckets/bb/", 3, 4}}}).Check() {
			got = v.Rule
		}
		if got != c.want {
			t.Errorf("%s: the checker finds %q, want %q", name, got, c.want)
		}
	}
}
