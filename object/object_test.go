package object

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/kvd/kvd/vclock"
)

// value is the write of a request, minted by an actor of its own at the given time.
func value(request byte, at vclock.Time, expires Expiry) Sibling {
	return Sibling{
		Dot: vclock.Dot{Actor: vclock.Actor(at), Time: at}, Stamp: Stamp{at, RequestID{request}},
		Content: &Content{Expires: expires},
	}
}

func tombstone(request byte, at vclock.Time) Sibling {
	s := value(request, at, 0)
	s.Content = nil
	return s
}

// concurrent merges writes that have not seen each other.
func concurrent(siblings ...Sibling) (o Object) {
	for _, s := range siblings {
		o = o.Merge(Object{}.Write(s, vclock.Clock{}))
	}
	return o
}

func TestAContextCoversTheTwinsAndTombstonesThatAReadHides(t *testing.T) {
	first, twin, other, deleted := value('a', 1, 0), value('a', 3, 0), value('b', 2, 0), tombstone('c', 4)
	o := concurrent(first, twin, other, deleted)
	if got := o.Values(); !slices.Equal(got, []Sibling{first, other}) {
		t.Fatalf("shown %+v", got)
	}
	if context := o.Context(); context.Timestamp != 4 || !context.Clock.Covers(twin.Dot) || !context.Clock.Covers(deleted.Dot) {
		t.Fatalf("context %+v", context)
	}
}

func TestOfTwinsTheFirstToExpireIsShown(t *testing.T) {
	soonest := value('a', 2, 50)
	if got := concurrent(value('a', 1, 60), soonest, value('a', 3, 70)).Values(); !slices.Equal(got, []Sibling{soonest}) {
		t.Fatalf("shown %+v", got)
	}
}

func TestAWriteClearsEarlierTombstonesAndExpiredValues(t *testing.T) {
	lasting, next := value('c', 3, 11), value('d', 10, 0)
	o := concurrent(tombstone('a', 1), value('b', 2, 10), lasting).Write(next, vclock.Clock{})
	if !slices.Equal(o.Siblings, []Sibling{lasting, next}) {
		t.Fatalf("kept %+v", o.Siblings)
	}
}

func TestAnObjectIsSpentOnceNoValueIsLeftToShow(t *testing.T) {
	for name, c := range map[string]struct {
		o              Object
		deleted, spent bool
	}{
		"absent":       {Object{}, false, false},
		"deleted":      {concurrent(tombstone('a', 1)), true, true},
		"expired":      {concurrent(tombstone('a', 1), value('b', 2, 10)), false, true},
		"yet to":       {concurrent(value('a', 1, 10), value('b', 2, 11)), false, false},
		"never expire": {concurrent(tombstone('a', 1), value('b', 2, 0)), false, false},
	} {
		if deleted, spent := c.o.Deleted(), c.o.Spent(10); deleted != c.deleted || spent != c.spent {
			t.Errorf("%s: deleted %t, spent %t", name, deleted, spent)
		}
	}
}

func TestValidateRefusesSiblingsThatDoNotFit(t *testing.T) {
	for name, damage := range map[string]func(*Object){
		"not covered":   func(o *Object) { o.Clock = vclock.Clock{} },
		"out of order":  func(o *Object) { slices.Reverse(o.Siblings) },
		"repeated":      func(o *Object) { o.Siblings[1] = o.Siblings[0] },
		"below the cut": func(o *Object) { o.Cut = o.Siblings[1].Stamp },
	} {
		o := concurrent(value('a', 1, 0), value('b', 2, 0))
		if damage(&o); o.Validate() == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestKeysAtTheLimitsAreStoredAndLongerOnesRefused(t *testing.T) {
	bucket, name := strings.Repeat("\xff", MaxBucketBytes), strings.Repeat("\x00", MaxKeyBytes)
	longest := Key{bucket, bucket, name}
	if got, err := ParseKey(longest.Bytes()); err != nil || got != longest {
		t.Fatalf("the longest key did not come back: %v", err)
	}
	for i, k := range []Key{{bucket + "x", "b", "k"}, {"", bucket + "x", "k"}, {"", "b", name + "x"}, {"", "", "k"}, {"", "b", ""}} {
		if k.Validate() == nil {
			t.Errorf("key %d was accepted", i)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	for _, seed := range []string{"\x00\x01bk", "\x01t\x02bbkey", "\x00\x01b", "\x05ab", ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if k, err := ParseKey(data); err == nil && !bytes.Equal(k.Bytes(), data) {
			t.Fatalf("%q is read as %s, which is stored as %q", data, k, k.Bytes())
		}
	})
}
