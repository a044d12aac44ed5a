package vclock

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

// Few actors and times, so that clocks often overlap and every dot can be tried.
const actors, times = 4, 8

var (
	dots = rapid.Custom(func(t *rapid.T) Dot {
		return Dot{rapid.Map(rapid.IntRange(0, actors-1), func(a int) Actor { return Actor(a) }).Draw(t, "actor"), moments.Draw(t, "time")}
	})
	moments = rapid.Map(rapid.IntRange(0, times-1), func(n int) Time { return Time(n) })
	clocks  = rapid.Custom(func(t *rapid.T) Clock {
		c := Clock{}.WithFloor(moments.Draw(t, "floor"))
		for _, d := range rapid.SliceOfN(dots, 0, 6).Draw(t, "dots") {
			c = c.With(d)
		}
		return c
	})
)

func everyDot(yield func(Dot) bool) {
	for i := range actors * (times + 1) {
		if !yield(Dot{Actor(i % actors), Time(i / actors)}) {
			return
		}
	}
}

func TestJoinIsCommutativeAssociativeAndIdempotent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, c := clocks.Draw(t, "a"), clocks.Draw(t, "b"), clocks.Draw(t, "c")
		for law, sides := range map[string][2]Clock{
			"commutative": {a.Join(b), b.Join(a)},
			"associative": {a.Join(b).Join(c), a.Join(b.Join(c))},
			"idempotent":  {a.Join(a), a},
			"identity":    {a.Join(Clock{}), a},
		} {
			if !sides[0].Equal(sides[1]) {
				t.Fatalf("not %s: %v", law, sides)
			}
		}
	})
}

func TestAJoinCoversExactlyWhatEitherSideDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := clocks.Draw(t, "a"), clocks.Draw(t, "b")
		joined := a.Join(b)
		for d := range everyDot {
			if joined.Covers(d) != (a.Covers(d) || b.Covers(d)) {
				t.Fatalf("%v is wrong about %v", joined, d)
			}
			if joined.Covers(d) && d.Time > joined.Latest() {
				t.Fatalf("%v covers %v, which is after its latest time", joined, d)
			}
		}
	})
}

func TestADotCoversItsActorsPastAndAFloorEveryones(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entry, floor := dots.Draw(t, "entry"), moments.Draw(t, "floor")
		c := Clock{}.With(entry).WithFloor(floor)
		for d := range everyDot {
			if c.Covers(d) != (d.Time < floor || d.Actor == entry.Actor && d.Time <= entry.Time) {
				t.Fatalf("%v is wrong about %v", c, d)
			}
		}
		if _, entries := c.Parts(); (len(entries) == 0) != (entry.Time < floor) {
			t.Fatalf("%v: a floor must drop exactly the entries below it", c)
		}
	})
}

// Digests hash the encoding, so a clock may have only one.
func FuzzAClockHasOneEncoding(f *testing.F) {
	for _, c := range []Clock{
		{}, {3, []Dot{{1, 5}, {2, 3}}},
		{floor: -1}, {5, []Dot{{1, 4}}}, {0, []Dot{{2, 1}, {1, 1}}}, {0, []Dot{{1, 1}, {1, 2}}},
	} {
		f.Add(c.append(nil))
	}
	f.Add([]byte{0})
	f.Fuzz(func(t *testing.T, data []byte) {
		var c Clock
		if c.UnmarshalBinary(data) != nil {
			return
		}
		if again, _ := c.Join(Clock{}).MarshalBinary(); !bytes.Equal(again, data) {
			t.Fatalf("accepted %x, which is written as %x", data, again)
		}
	})
}
