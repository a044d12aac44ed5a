package datatype

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

func want(t *testing.T, o object.Object, shown string) {
	t.Helper()
	if got := show(valueOf(o)); got != shown {
		t.Errorf("the value is %s, want %s", got, shown)
	}
}

func TestConcurrentUpdatesMergeAsInRiak(t *testing.T) {
	for name, c := range map[string]struct {
		before   []Op
		one, two Op
		want     string
	}{
		"increments add up":                {[]Op{count(5)}, count(2), count(-10), "-3"},
		"an add beats a remove":            {[]Op{add("a", "b")}, remove("a", "b"), add("a"), "[a]"},
		"a member in both halves stays":    {[]Op{add("a")}, Op{Kind: Set, Adds: []string{"a"}, Removes: []string{"a"}}, add("b"), "[a b]"},
		"a member is no prefix of another": {[]Op{add("a", "ab")}, remove("a"), add(""), "[ ab]"},
		"enabling beats disabling":         {[]Op{in("f", flag(true))}, in("f", flag(true)), in("f", flag(false)), "{f:true}"},
		"the later register wins":          {nil, in("r", assign("z")), in("r", assign("a")), "{r:a}"},
		"a field is its name and kind":     {nil, in("x", add("m")), in("x", count(1)), "{x:1 x:[m]}"},
		"an update keeps a removed field":  {[]Op{in("m", in("s", add("old")))}, drop("m", Map), in("m", in("s", add("new"))), "{m:{s:[new]}}"},
		"an emptied set stays":             {[]Op{in("s", add("a"))}, in("s", remove("a")), in("off", flag(false)), "{off:false s:[]}"},
		"a removal comes before an update": {[]Op{in("c", count(5))}, Op{Kind: Map, RemoveFields: []Field{{"c", Counter}}, Updates: []FieldOp{{"c", count(2)}}}, Op{Kind: Map}, "{c:2}"},
		"an hll counts each member once":   {nil, Op{Kind: HLL, Adds: []string{"a", "b", "c"}}, Op{Kind: HLL, Adds: []string{"c", "d", "e"}}, "~5"},
	} {
		t.Run(name, func(t *testing.T) {
			var w world
			base := w.fold(w.apply(object.Object{}, c.before...))
			one, two := w.update(base, 2, c.one, base), w.update(base, 3, c.two, base)
			want(t, one.Merge(two), c.want)
			want(t, w.fold(one).Merge(two), c.want)
			want(t, w.fold(w.fold(two).Merge(one)), c.want)
		})
	}
}

func TestARemovalThatIsFoldedBeforeTheAdditionThatItSawStillDropsIt(t *testing.T) {
	var w world
	added := w.update(object.Object{}, 1, add("a"), object.Object{})
	folded := w.fold(w.update(object.Object{}, 2, remove("a"), added))

	want(t, folded.Merge(added), "[]")
	if settled := must(Of(w.fold(folded.Merge(added)))); len(settled.pending) > 0 {
		t.Error("the removal is kept after it has met its addition")
	}
}

func TestARemovalThatSawOneTwinDropsTheOther(t *testing.T) {
	var w world
	first := w.apply(object.Object{}, add("a"))
	twin := first.Siblings[0]
	twin.Dot = vclock.Dot{Actor: 2, Time: 1}
	seen := object.Object{}.Write(twin, vclock.Clock{})

	want(t, w.update(w.fold(first), 3, remove("a"), seen), "[]")
}

// The reader is cut off from actor 1, and sees its latest additions only through their twins.
func TestARemovalThatSawOnlyTwinsDropsThemThroughAnyNumberOfFolds(t *testing.T) {
	for twins := 1; twins <= 3; twins++ {
		var w world
		o := w.apply(object.Object{}, add("a"))
		seen := o
		for range twins {
			o = w.apply(o, add("a"))
			twin := o.Siblings[len(o.Siblings)-1]
			twin.Dot.Actor = 2
			seen = seen.Write(twin, vclock.Clock{})
		}
		for range 3 {
			o = w.fold(w.update(o, 3, add("b"), o))
			want(t, w.update(o, 3, remove("a"), seen), "[b]")
		}
	}
}

func TestARemovalThatSawATwinSparesAnEarlierAdditionThatItMissed(t *testing.T) {
	var w world
	o := w.apply(object.Object{}, add("a"), add("a"))
	twin := o.Siblings[1]
	twin.Dot.Actor = 2
	for range 3 {
		o = w.fold(w.update(o, 3, add("b"), o))
		want(t, w.update(o, 3, remove("a"), object.Object{}.Write(twin, vclock.Clock{})), "[a b]")
	}
}

// Each try of a removal without a context reads the key for itself.
func TestTheFirstTryOfARemovalDoesNotUndoItsRetry(t *testing.T) {
	var w world
	base := w.apply(object.Object{}, add("a"))
	first := w.update(base, 2, remove("a"), base)
	retried := w.apply(base, add("a"), remove("a"))
	retried.Siblings[2].Stamp.Request = first.Siblings[1].Stamp.Request

	want(t, retried, "[]")
	want(t, retried.Merge(first), "[]")
	want(t, w.fold(retried.Merge(first)), "[]")
}

func TestTwinsCountOnce(t *testing.T) {
	var w world
	first := w.apply(object.Object{}, count(7))
	twin := first.Siblings[0]
	twin.Dot, twin.Stamp.Time = vclock.Dot{Actor: 2, Time: 500}, 500

	want(t, first.Write(twin, vclock.Clock{}), "7")
}

func TestACounterThatIsRemovedAndUsedAgainStartsAfreshThoughAFoldMissedTheRemoval(t *testing.T) {
	var w world
	base := w.fold(w.apply(object.Object{}, in("c", count(5))))
	removed := w.update(base, 2, drop("c", Counter), base)

	want(t, w.fold(w.apply(base, in("c", count(1)), in("c", count(1)))).Merge(removed), "{c:2}")
}

func TestARemovalWithoutAContextNeedsWhatItRemoves(t *testing.T) {
	var w world
	set, nested := w.apply(object.Object{}, add("a")), w.apply(object.Object{}, in("m", in("s", add("a"))))
	for _, c := range []struct {
		on      object.Object
		op      Op
		missing *Field
		want    string
	}{
		{set, remove("a"), nil, "[]"},
		{set, remove("a", "b"), &Field{Name: "b"}, ""},
		{set, Op{Kind: Set, Adds: []string{"b", "c"}, Removes: []string{"b"}}, nil, "[a c]"},
		{nested, drop("m", Map), nil, "{}"},
		{nested, drop("m", Set), &Field{"m", Set}, ""},
		{nested, in("f", flag(false)), nil, "{f:false m:{s:[a]}}"},
	} {
		u := must(NewUpdate(c.op, 0))
		missing, failed := errors.AsType[*NotPresentError](u.On(must(Of(c.on))))
		if failed != (c.missing != nil) || failed && missing.Field != *c.missing {
			t.Errorf("%+v: got %v, want %v to be missing", c.op, missing, c.missing)
		} else if !failed {
			want(t, c.on.Write(w.sibling(1, u.Content()), vclock.Clock{}), c.want)
		}
	}
}

func (w *world) countUntil(o object.Object, actor vclock.Actor, n int64, expires object.Expiry) object.Object {
	content := must(NewUpdate(count(n), 0)).Content()
	content.Expires = expires
	return o.Write(w.sibling(actor, content), vclock.Clock{})
}

// The early updates are on the far side of a split, and the value starts afresh at 110.
func TestAnUpdateThatHadExpiredDoesNotJoinALaterValue(t *testing.T) {
	for _, c := range []struct {
		first, second object.Expiry
		want          string
	}{{50, 60, "4"}, {50, 200, "7"}, {15, 200, "6"}, {200, 60, "4"}} {
		var w world
		early := w.countUntil(w.countUntil(object.Object{}, 2, 1, c.first), 2, 2, c.second)
		w.now = 100
		afresh := w.countUntil(object.Object{}, 1, 4, 1000)

		want(t, afresh.Merge(early), c.want)
		want(t, w.fold(afresh).Merge(early), c.want)
	}
}

func TestAValueExpiresWholeByItsLatestUpdate(t *testing.T) {
	var w world
	until := func(o object.Object, n int64, expires object.Expiry) object.Object {
		return w.countUntil(o, 1, n, expires)
	}
	at := func(o object.Object, now vclock.Time) int64 { return must(Of(o)).At(now).Value().Counter }
	renewed := until(until(object.Object{}, 1, 100), 2, 1000)
	w.now = 500
	shortened := until(renewed, 4, 600)
	w.now = 700
	afresh := until(shortened, 8, 0)

	for _, c := range []struct {
		o         object.Object
		now       vclock.Time
		want      int64
		foldIsDue bool
	}{{renewed, 999, 3, false}, {renewed, 1000, 0, false}, {shortened, 599, 7, true}, {shortened, 600, 0, true}, {afresh, 9999, 8, false}} {
		if got, folded := at(c.o, c.now), at(w.fold(c.o), c.now); got != c.want || folded != c.want || FoldDue(c.o) != c.foldIsDue {
			t.Errorf("at %d the counter is %d, or folded %d, want %d; a fold is due: %v", c.now, got, folded, c.want, FoldDue(c.o))
		}
	}
}

func TestAnUpdatePastALimitIsRefusedAndAMergeIsNot(t *testing.T) {
	var w world
	members := make([]string, MaxMembers)
	for i := range members {
		members[i] = strconv.Itoa(i)
	}
	for name, c := range map[string]struct{ fill, more, less Op }{
		"members": {add(members...), add("x"), remove("1")},
		"bytes":   {add(strings.Repeat("x", MaxBytes-9)), add("one more"), add()},
		"above":   {count(math.MaxInt64), count(1), count(-1)},
		"below":   {in("c", count(math.MinInt64)), in("c", count(-1)), in("c", count(1))},
	} {
		full := w.apply(object.Object{}, c.fill)
		over := w.apply(full, c.more)
		if fill, more, less := CheckUpdate(object.Object{}, full), CheckUpdate(full, over), CheckUpdate(over, w.apply(over, c.less)); fill != nil || more == nil || less != nil {
			t.Errorf("%s: filling gave %v, adding more %v, and less %v", name, fill, more, less)
		}
	}
	want(t, w.apply(object.Object{}, count(math.MaxInt64), count(5)), strconv.Itoa(math.MaxInt64))
	want(t, w.apply(object.Object{}, count(math.MaxInt64), count(5), count(-math.MaxInt64)), "5")
}

func TestAnOpThatIsMalformedOrTooDeepIsRefused(t *testing.T) {
	deep := count(1)
	for range MaxDepth {
		deep = in("m", deep)
	}
	var w world
	if got := show(valueOf(w.fold(w.apply(object.Object{}, deep)))); strings.Count(got, "{") != MaxDepth {
		t.Errorf("the deepest map is %s", got)
	}
	many := in(strings.Repeat("n", MaxBytes/4), add("a", "b", "c", "d"))
	for _, op := range []Op{{}, assign("x"), {Kind: GSet, Removes: []string{"a"}}, in("h", Op{Kind: HLL}), drop("g", GSet), in("m", deep), many} {
		if _, err := NewUpdate(op, DefaultPrecision); err == nil {
			t.Errorf("an op of the kind %q was taken", op.Kind)
		}
	}
}

func TestAnHLLIsAccurateAndTheSameWheneverItsPrecisionFalls(t *testing.T) {
	for _, n := range []int{5, 3000, 20_000, 300_000} {
		members := make([]string, n)
		for i := range members {
			members[i] = "member " + strconv.Itoa(i)
		}
		fine, lowered, coarse := sketchOf(members, 14), sketchOf(members[:n/2], 14), sketchOf(members, 6)
		lowered.merge(sketchOf(members[n/2:], 6))
		if got := float64(fine.estimate()); math.Abs(got/float64(n)-1) > 0.025 {
			t.Errorf("%d members are estimated as %.0f", n, got)
		}
		if lowered.estimate() != coarse.estimate() || string(lowered.registers) != string(coarse.registers) {
			t.Errorf("%d members: lowering gives %d, and starting low %d", n, lowered.estimate(), coarse.estimate())
		}
	}
}

func TestAContextIsValidForItsKeyAlone(t *testing.T) {
	var w world
	key, other := object.Key{Bucket: "b", Name: "k"}, object.Key{Bucket: "b", Name: "l"}
	seen := must(Of(w.apply(object.Object{}, add("a"), add("b")))).Context()
	if back, err := ParseToken(seen.Token(key), key); err != nil || !back.Clock.Equal(seen.Clock) || len(back.requests) != 2 {
		t.Errorf("%+v came back as %+v, %v", seen, back, err)
	}
	for _, token := range []string{seen.Token(other), vclock.Context{Clock: seen.Clock}.Token(key.Bytes()), "", "////////"} {
		if _, err := ParseToken(token, key); err == nil {
			t.Errorf("%q was taken", token)
		}
	}
}
