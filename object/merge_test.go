package object

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kvd/kvd/vclock"
)

// A history is one key on three replicas that write and exchange at random.
type history struct {
	replicas [3]Object
	actors   [3]vclock.Actor
	now      vclock.Time
	mark     vclock.Time
	// versions holds every version that has existed; any may be a context, or arrive late.
	versions []Object
	writes   []Sibling
	seen     vclock.Clock // all contexts that writes have carried
}

// histories draws from the given modes for each write.
func histories(lastWriteWins ...bool) *rapid.Generator[*history] {
	return rapid.Custom(func(t *rapid.T) *history {
		h := &history{actors: [3]vclock.Actor{1, 2, 3}, versions: []Object{{}}}
		for range rapid.IntRange(3, 30).Draw(t, "steps") {
			h.now++
			i := rapid.IntRange(0, 2).Draw(t, "replica")
			switch rapid.SampledFrom([]string{"write", "write", "write", "merge", "merge", "restart", "sweep"}).Draw(t, "action") {
			case "write":
				h.write(t, i, rapid.SampledFrom(lastWriteWins).Draw(t, "mode"))
			case "merge":
				h.replicas[i] = h.replicas[i].Merge(h.version(t))
			case "restart":
				h.actors[i] = vclock.Actor(h.now) + 3
			case "sweep":
				all := h.all()
				h.replicas, h.mark = [3]Object{all, all, all}, h.now
			}
			h.versions = append(h.versions, h.replicas[i])
		}
		return h
	})
}

func (h *history) version(t *rapid.T) Object {
	return h.versions[rapid.IntRange(0, len(h.versions)-1).Draw(t, "version")]
}

func (h *history) all() Object { return h.replicas[0].Merge(h.replicas[1]).Merge(h.replicas[2]) }

func (h *history) write(t *rapid.T, i int, lastWriteWins bool) {
	context, old := h.version(t).Context(), h.replicas[i]
	skewed := h.now + vclock.Time(rapid.IntRange(-5, 5).Draw(t, "skew"))
	s := Sibling{
		Dot:           vclock.Dot{Actor: h.actors[i], Time: h.now},
		Stamp:         Stamp{max(skewed, context.Timestamp+1), RequestID{byte(h.now)}},
		LastWriteWins: lastWriteWins,
	}
	if rapid.IntRange(0, 3).Draw(t, "kind") < 3 {
		s.Content = &Content{}
	}
	h.replicas[i] = old.Write(s, context.Clock)
	if !old.Absent() {
		h.replicas[i].Clock = h.replicas[i].Clock.WithFloor(h.mark)
	}
	h.writes, h.seen = append(h.writes, s), h.seen.Join(context.Clock)
}

func TestMergeIsCommutativeAssociativeAndIdempotentInMixedModes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := histories(false, false, true).Draw(t, "history")
		for range 10 {
			a, b, c := h.version(t), h.version(t), h.version(t)
			for law, sides := range map[string][2]Object{
				"commutative": {a.Merge(b), b.Merge(a)},
				"associative": {a.Merge(b).Merge(c), a.Merge(b.Merge(c))},
				"idempotent":  {a.Merge(a), a},
				"identity":    {a.Merge(Object{}), a},
			} {
				if !sides[0].Equal(sides[1]) || sides[0].Validate() != nil {
					t.Fatalf("not %s: %+v", law, sides)
				}
			}
		}
	})
}

func TestAValueInASiblingBucketDiesExactlyWhenAContextCoversIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := histories(false).Draw(t, "history")
		final := h.all().Merge(h.version(t))
		for _, s := range h.writes {
			if s.Content != nil && final.Dead(s.Dot) != h.seen.Covers(s.Dot) {
				t.Fatalf("%+v is wrong about %v; contexts covered %v", final, s.Dot, h.seen)
			}
		}
	})
}

func TestOnlyTheGreatestStampSurvivesLastWriteWins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := histories(true).Filter(func(h *history) bool { return len(h.writes) > 0 }).Draw(t, "history")
		want := slices.MaxFunc(h.writes, func(a, b Sibling) int { return a.Stamp.Compare(b.Stamp) })
		if got := h.all().Merge(h.version(t)).Siblings; !slices.Equal(got, []Sibling{want}) {
			t.Fatalf("got %+v; want %+v", got, want)
		}
	})
}
