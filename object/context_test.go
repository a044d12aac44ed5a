package object

import (
	"testing"

	"github.com/kvd/kvd/vclock"
)

func TestAShortenedContextStillReplacesEverySibling(t *testing.T) {
	write := func(actor vclock.Actor) Sibling {
		return Sibling{Dot: vclock.Dot{Actor: actor, Time: vclock.Time(actor)}, Content: &Content{}}
	}
	oldest := Object{}.Write(write(1), vclock.Clock{})
	stale := Object{}.Write(write(2), vclock.Clock{})
	busy := stale
	for actor := vclock.Actor(3); actor < 1000; actor++ {
		busy = busy.Write(write(actor), busy.Clock)
	}
	read := busy.Merge(oldest)
	seen := read.ClientContext().Clock
	if _, entries := seen.Parts(); len(entries) != maxContextActors {
		t.Errorf("the context has %d actors", len(entries))
	}
	// Even an owner that is far behind may mint the write.
	if after := stale.Write(write(1000), seen).Merge(read); len(after.Siblings) != 1 || after.Siblings[0].Dot.Actor != 1000 {
		t.Errorf("the write left %+v", after.Siblings)
	}
}

func TestADateProvesACopyCurrentOnlyIfItsSecondSawOneWrite(t *testing.T) {
	write := func(o Object, actor vclock.Actor, at vclock.Time, expires Expiry) Object {
		return o.Write(Sibling{
			Dot: vclock.Dot{Actor: actor, Time: at + 1}, Stamp: Stamp{Time: at}, LastWriteWins: true,
			FirstInSecond: o.QuietInSecond(at), Content: &Content{Expires: expires},
		}, vclock.Clock{})
	}
	once := write(Object{}, 1, 5*second+10, 0)
	for name, c := range map[string]struct {
		o    Object
		want vclock.Time
	}{
		"one write":               {once, 5},
		"two at one actor":        {write(once, 1, 5*second+20, 0), 6},
		"two that did not meet":   {once.Merge(write(Object{}, 2, 5*second+20, 0)), 6},
		"another, a second later": {write(once, 1, 6*second, 0), 6},
		"an expiry":               {write(Object{}, 1, 5*second, Expiry(7*second)), 8},
	} {
		if got := c.o.UnchangedSince(9 * second); got != c.want*second {
			t.Errorf("%s: unchanged since %d, want second %d", name, got, c.want)
		}
	}
}
