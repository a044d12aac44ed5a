package ring

import (
	"cmp"
	"strconv"
	"time"
)

// The two properties that this package reads. Their values are literals: true, and a number of seconds.
const (
	ChangesProp   = "changes"
	RetentionProp = "changes_retention"

	DefaultRetention = 7 * 24 * time.Hour
	MaxRetention     = 10 * 365 * 24 * time.Hour
)

// A Feed is what the cluster state says of a bucket's change feed.
type Feed struct {
	On bool
	// Since is the epoch in which it was last turned on, or its bucket dropped.
	Since Epoch
	// LastLoss is the epoch of the last removal that may have lost acknowledged writes, or 0.
	LastLoss Epoch
	// Horizon is the time before which the bucket's tombstones and expired values may be forgotten.
	// It never goes back while the feed is on.
	Horizon int64
}

// Continues reports whether a reader can go on that last read in an epoch, and has every change from before a time.
func (f Feed) Continues(read Epoch, complete int64) bool {
	return f.On && f.Since <= read && f.LastLoss <= read && f.Horizon <= complete
}

// FeedMarks is what a scope has to remember of its earlier properties.
type FeedMarks struct {
	// Since is when a change of them last turned the feed on.
	Since Epoch `msgpack:"since,omitempty"`
	// Forgotten is the feed's horizon when they last changed. A longer retention brings nothing back.
	Forgotten int64 `msgpack:"forgotten,omitempty"`
}

// Retained is the part of the sweeps' record that feeds need.
type Retained struct {
	// Spread is the mark of the sweep before the last.
	Spread int64 `msgpack:"spread"`
	// To follows the horizon, from the value From on, but never jumps: it runs at most an eighth
	// faster than the sweeps' marks. A retention that is counted back from the horizon itself
	// would pass in a moment when sweeps resume after a long outage.
	From int64 `msgpack:"from"`
	To   int64 `msgpack:"to"`
}

func withEighth(span int64) int64 { return span + span/8 }

// after returns the record that follows when s finishes a sweep. To stays at or before the old
// Spread, so a reader that catches up once between each two sweeps is never left behind.
func (r Retained) after(s *State, mark, horizon int64) Retained {
	if mark <= s.swept {
		return r
	}
	next := Retained{Spread: s.swept, To: min(horizon, r.Spread)}
	if r.To != 0 {
		next.To = max(r.To, min(next.To, r.To+withEighth(mark-s.swept)))
	}
	next.From = cmp.Or(r.From, next.To)
	return next
}

// Spread returns a time before which every change has reached all its owners, and so has all that followed from it.
func (s *State) Spread() int64 { return max(s.retained.Spread, s.horizon) }

// Feed returns the state of a bucket's feed or, for a type, of those that its buckets inherit.
func (s *State) Feed(scope Scope) Feed {
	f := s.feed(scope)
	if !f.On {
		f.Horizon = s.horizon
	}
	f.Since = max(f.Since, Epoch(s.Generation(scope)))
	return f
}

// feed leaves out drops, and gives the horizon that the retention would make even if the feed is off.
func (s *State) feed(scope Scope) Feed {
	own, ofType := s.catalog.get(Key{Scope: scope}), s.catalog.get(Key{Scope: Scope{Type: scope.Type}})
	f := Feed{Since: own.Feed.Since, LastLoss: s.lastLoss, Horizon: own.Feed.Forgotten}
	changes, overridden := own.Props[ChangesProp]
	if !overridden {
		changes, f.Since = ofType.Props[ChangesProp], max(f.Since, ofType.Feed.Since)
	}
	f.On = changes == "true"
	seconds, overridden := own.Props[RetentionProp]
	if !overridden {
		seconds, f.Horizon = ofType.Props[RetentionProp], max(f.Horizon, ofType.Feed.Forgotten)
	}
	retention := DefaultRetention
	if n, err := strconv.ParseInt(seconds, 10, 64); err == nil {
		retention = time.Duration(n) * time.Second
	}
	if at := s.retained.To - withEighth(int64(retention)); at >= s.retained.From {
		f.Horizon = max(f.Horizon, at)
	}
	return f
}

// feedMarks returns those of an entry that is about to replace its scope's, with other properties.
func (s *State) feedMarks(e Entry) FeedMarks {
	old := s.catalog.get(e.Key)
	if old.Props[ChangesProp] == e.Props[ChangesProp] && old.Props[RetentionProp] == e.Props[RetentionProp] {
		return old.Feed
	}
	next := *s
	next.catalog = s.catalog.with(e)
	before, on := s.feed(e.Scope), next.feed(e.Scope).On
	switch {
	case !on && e.Bucket != "":
		return FeedMarks{}
	case on && !before.On:
		before.Since = s.epoch + 1
	}
	return FeedMarks{Since: before.Since, Forgotten: before.Horizon}
}
