package vnode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

func TestARepeatedRequestIsMintedOnceWhetherItIsLiveOrReplaced(t *testing.T) {
	r := newReplica(t)
	first := r.add("old")
	if again := r.add("old"); !again.Object.Equal(first.Object) || r.Usage().Receipts != 0 {
		t.Fatalf("a live sibling is its own receipt; got %+v, %+v", again, r.Usage())
	}
	r.replace("new")
	r.restart()
	if late := r.add("old"); !slices.Equal(late.Receipts, first.Receipts) {
		t.Fatalf("got %+v; want %+v", late.Receipts, first.Receipts)
	}
	r.holds("new")
}

func TestATwinLivesOnlyAsLongAsTheOtherAndAReaderIsTold(t *testing.T) {
	r := newReplica(t)
	seen := r.add("old").Object.Clock
	r.store(r.elsewhere("old"))
	r.holds("old old")
	r.mint(r.write("new", seen))
	r.holds("new")

	late := r.elsewhere("old").Object
	stored := r.store(wire.Copy{Object: late.Merge(r.read())})
	if want := []vclock.Dot{late.Siblings[0].Dot}; !slices.Equal(stored.Twins, want) {
		t.Fatalf("reported %v as twins; want %v", stored.Twins, want)
	}
	r.holds("new")
}

func TestAReceiptThatArrivesAheadOfItsObjectAcknowledgesNothing(t *testing.T) {
	r := newReplica(t)
	s := r.elsewhere("v").Object.Siblings[0]
	r.store(wire.Copy{Receipts: []wire.Receipt{{Request: s.Stamp.Request, Dot: s.Dot}}})
	r.add("v")
	r.holds("v")
}

func TestTwoTriesOfALastWriteWinsRequestLeaveItsValue(t *testing.T) {
	r := newReplica(t)
	for range 2 {
		s := r.write("v", vclock.Clock{}).Sibling
		s.LastWriteWins = true
		r.store(mintedElsewhere(s))
	}
	r.holds("v")
}

func TestABatchThatIsSyncingIsSeenByAMintButByNoAnswer(t *testing.T) {
	r, held := newReplica(t), make(chan struct{})
	r.engine.held.Store(&held)
	r.add("a")
	both := r.add("b")
	found, readErr := r.tryRead()
	impatient, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, storeErr := r.Store(impatient, r.storing(both))
	close(held)
	if readErr != nil || !found.Copy.Object.Absent() || !errors.Is(storeErr, context.DeadlineExceeded) {
		t.Fatalf("before the sync a read got %+v, %v and a store %v", found, readErr, storeErr)
	}
	r.holds("a b")
}

func TestSiblingLimitsRefuseOnlyWritesThatAdd(t *testing.T) {
	r := newReplica(t)
	r.cfg.MaxSiblings, r.cfg.MaxSiblingBytes = 2, 10
	first := r.add("a").Object.Clock
	_, err := r.Mint(t.Context(), r.write("too many bytes", vclock.Clock{}), 0)
	r.refused(wire.TooManySiblings, err)
	r.add("b")
	_, err = r.Mint(t.Context(), r.write("c", vclock.Clock{}), 0)
	r.refused(wire.TooManySiblings, err)
	r.store(r.elsewhere("d"))
	r.mint(r.write("e", first))
	r.holds("b d e")
	r.replace("larger than the limit")
	r.holds("larger than the limit")
}

func TestSiblingsWithManyIndexTermsCanBeResolved(t *testing.T) {
	r := newReplica(t)
	var crowded object.Object
	for i := range 45 {
		w := r.write(fmt.Sprint(i), vclock.Clock{})
		for term := range 60 {
			w.Sibling.Content.Indexes = append(w.Sibling.Content.Indexes,
				object.Pair{Name: "n_bin", Value: fmt.Sprint(i, term, strings.Repeat("x", 1000))})
		}
		crowded = crowded.Merge(mintedElsewhere(w.Sibling).Object)
	}
	r.store(wire.Copy{Object: crowded})
	r.replace("one")
	r.holds("one")
}

func TestAWriteMayReplaceMoreSiblingsThanABatchHasRoomForReceipts(t *testing.T) {
	const siblings = 600
	r, long := newReplica(t), object.Key{Bucket: "b", Name: strings.Repeat("k", object.MaxKeyBytes)}
	crowded := r.storing(wire.Copy{})
	for i := range siblings {
		s := r.write(fmt.Sprint(i), vclock.Clock{}).Sibling
		s.Dot = vclock.Dot{Actor: 1, Time: s.Stamp.Time}
		o := &crowded.Copy.Object
		o.Clock, o.Siblings = o.Clock.With(s.Dot), append(o.Siblings, s)
	}
	w := r.write("one", crowded.Copy.Object.Clock)
	crowded.Key, w.Key = long, long
	must(r.Store(t.Context(), crowded))
	if left := r.mint(w).Object.Siblings; len(left) != 1 || r.Usage().Receipts != siblings {
		t.Fatalf("%d siblings are left, with %+v", len(left), r.Usage())
	}
}

func TestOnlyAVnodeThatRanThroughASweepRaisesAFloorAndNeverOnAnAbsentKey(t *testing.T) {
	r := newReplica(t)
	shape := func(c wire.Copy, wantFloor vclock.Time, wantActors int) {
		t.Helper()
		if floor, entries := c.Object.Clock.Parts(); floor != wantFloor || len(entries) != wantActors {
			t.Fatalf("floor %d with %d actors; want %d with %d", floor, len(entries), wantFloor, wantActors)
		}
	}
	r.sweep()
	shape(r.add("a"), 0, 1)
	r.restart()
	shape(r.add("b"), 0, 2)
	mark := r.sweep()
	shape(r.add("c"), mark, 1)
	r.holds("a b c")
}
