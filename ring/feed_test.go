package ring

import (
	"maps"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var feedType, feedBucket = Scope{Type: "t"}, Scope{Type: "t", Bucket: "b"}

// A feedReader has caught up in one state.
type feedReader struct {
	epoch    Epoch
	complete int64
}

// nextSweep records one that has its mark so long after the last, with a retry window of a second.
func nextSweep(t *rapid.T, s *State, gap time.Duration) *State {
	return must(t)(s.WithSweep(s.Swept(), s.swept+int64(gap), s.swept-int64(time.Second)))
}

func drawGap(t *rapid.T) time.Duration {
	return rapid.SampledFrom([]time.Duration{time.Second, time.Second, time.Minute, time.Hour}).Draw(t, "gap")
}

func TestNoReaderGoesOnPastWhatHasBeenForgotten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := must(t)(settled(t, 1, 1, 1, 1).WithProps(feedType, map[string]string{}))
		// forgotten has, for each reader, the highest horizon that the bucket has had since.
		forgotten, interrupted := map[feedReader]int64{}, map[feedReader]bool{}
		for range 40 {
			prev := s
			if rapid.Bool().Draw(t, "sweep") {
				s = nextSweep(t, s, drawGap(t))
			} else {
				scope := rapid.SampledFrom([]Scope{feedType, feedBucket}).Draw(t, "scope")
				old, _ := s.Props(scope)
				props := map[string]string{}
				maps.Copy(props, old)
				prop := rapid.SampledFrom([][2]string{
					{ChangesProp, "true"}, {ChangesProp, "true"}, {ChangesProp, "false"}, {ChangesProp}, {RetentionProp, "1"}, {RetentionProp, "100"}, {RetentionProp},
				}).Draw(t, "prop")
				if props[prop[0]] = prop[1]; prop[1] == "" {
					delete(props, prop[0])
				}
				if len(props) == 0 && scope == feedBucket {
					props = nil
				}
				s = must(t)(s.WithProps(scope, props))
			}
			feed := s.Feed(feedBucket)
			if s != prev && must(t)(prev.Apply(sent(t, s.Since(prev.epoch)))).Feed(feedBucket) != feed || decoded(t, encoded(t, s)).Feed(feedBucket) != feed {
				t.Fatalf("the feed %+v does not survive being sent and stored", feed)
			}
			for r := range forgotten {
				forgotten[r], interrupted[r] = max(forgotten[r], feed.Horizon), interrupted[r] || !feed.On
				if feed.Continues(r.epoch, r.complete) && (interrupted[r] || forgotten[r] > r.complete) {
					t.Fatalf("%+v goes on in %+v, though the horizon has been %d (turned off: %t)", r, feed, forgotten[r], interrupted[r])
				}
			}
			if r := (feedReader{s.epoch, s.Spread()}); feed.On {
				if forgotten[r] = feed.Horizon; !feed.Continues(r.epoch, r.complete) {
					t.Fatalf("the new reader %+v cannot go on in %+v", r, feed)
				}
			}
		}
	})
}

func TestAReaderHasTheWholeRetentionHoweverSweepsStall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.SampledFrom([]int{1, 30, 600}).Draw(t, "retention")
		s := must(t)(settled(t, 1, 1, 1, 1).WithProps(Scope{Bucket: "b"}, map[string]string{ChangesProp: "true", RetentionProp: strconv.Itoa(seconds)}))
		// left has the latest time at which each reader may have caught up: the mark of the next sweep.
		left := map[feedReader]int64{}
		for range 30 {
			r := feedReader{s.epoch, s.Spread()}
			s = nextSweep(t, s, drawGap(t))
			if r.complete != 0 {
				left[r] = s.swept
			}
			for r, at := range left {
				if away := time.Duration(s.swept - at); away <= time.Duration(seconds)*time.Second && !s.Feed(Scope{Bucket: "b"}).Continues(r.epoch, r.complete) {
					t.Fatalf("%+v is refused after %s", r, away)
				}
			}
		}
	})
}
