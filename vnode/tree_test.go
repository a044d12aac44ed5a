package vnode

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

// pull takes from a source what r lacks, and counts the rows and batches that this took.
func (r *replica) pull(source *replica) (rows, batches int) {
	ctx := r.t.Context()
	r.ok(source.sync(ctx))
	for section := range wire.Section(wire.Sections) {
		left := wire.Range{Section: section}
		for leaf := range wire.LeafCount {
			left.Leaves = append(left.Leaves, byte(leaf))
		}
		for {
			batch := must(source.Rows(ctx, must(r.Offer(ctx, left))))
			r.ok(r.Merge(ctx, 0, batch.Rows, r.now()))
			if rows, batches = rows+len(batch.Rows), batches+1; batch.Next == nil {
				break
			}
			left.Leaves, left.From = left.Leaves[slices.Index(left.Leaves, batch.Next[0]):], batch.Next
		}
	}
	return rows, batches
}

func TestAnExchangeSendsOnlyWhatDiffersAndMakesTheTreesAgree(t *testing.T) {
	const keys = 40
	a, b := newReplica(t), newReplica(t)
	for i := range keys {
		w := a.write(strings.Repeat("v", batchBytes/keys*2), vclock.Clock{})
		w.Key.Name = fmt.Sprint(i)
		a.mint(w)
	}
	if rows, batches := b.pull(a); rows != keys || batches <= wire.Sections || a.root() != b.root() {
		t.Fatalf("%d rows in %d batches left %+v and %+v", rows, batches, a.root(), b.root())
	}

	a.add("old")
	a.replace("new")
	b.add("old")
	b.add("own")
	if rows, _ := b.pull(a); rows != 2 {
		t.Fatalf("one object and one receipt took %d rows", rows)
	}
	b.holds("new own")
	a.pull(b)
	usage := a.Usage()
	if a.restart(); a.root() != b.root() || a.Usage() != usage {
		t.Fatalf("after a restart: %+v and %+v; %+v, before %+v", a.root(), b.root(), a.Usage(), usage)
	}
}

func TestACorruptSummaryIsRebuiltAtTheStart(t *testing.T) {
	r := newReplica(t)
	r.add("a")
	want := r.root()
	r.rot(objectRow(testKey).leaf().prefix(treePrefix, 0))
	if r.restart(); r.root() != want {
		t.Fatalf("got %+v; want %+v", r.root(), want)
	}
}

func TestACorruptRecordCannotTellUntilItIsMendedAndLosesNoWrite(t *testing.T) {
	r := newReplica(t)
	before := r.add("a").Object
	r.rot(objectRow(testKey).storageKey(0))
	mend := func(theirs object.Object, whole bool) {
		r.ok(r.Mend(t.Context(), testKey, r.now(), func() (object.Object, bool, error) { return theirs, whole, nil }))
	}
	mend(object.Object{}, false)
	r.add("b")
	_, err := r.tryRead()
	r.refused(wire.CannotTell, err)
	if damaged := maps.Collect(r.Damaged()); !r.root().Damaged || !maps.Equal(damaged, map[object.Key]error{testKey: nil}) {
		t.Fatalf("damaged: %v, %+v", damaged, r.root())
	}
	mend(before, true)
	r.ok(r.FillGap(t.Context(), 0, func() error { return nil }))
	r.holds("a b")
}

func (r *replica) lose(storageKey []byte) {
	r.ok(r.sync(r.t.Context()))
	r.ok(r.engine.Write([]storage.Op{{Key: storageKey, Delete: true}}))
}

func (r *replica) scrub() {
	for _, err := range r.Scrub(r.t.Context(), 0) {
		r.ok(err)
	}
}

func TestTheScrubFindsARowThatHasGoneMissing(t *testing.T) {
	r := newReplica(t)
	before := r.add("a").Object
	r.lose(objectRow(testKey).storageKey(0))
	r.scrub()
	_, err := r.tryRead()
	r.refused(wire.CannotTell, err)
	r.ok(r.Mend(t.Context(), testKey, r.now(), func() (object.Object, bool, error) { return before, true, nil }))
	r.ok(r.FillGap(t.Context(), 0, func() error { return nil }))
	r.holds("a")
}

func TestTheScrubFindsASummaryThatHasGoneMissing(t *testing.T) {
	r := newReplica(t)
	r.add("a")
	want := r.root()
	r.lose(objectRow(testKey).leaf().prefix(treePrefix, 0))
	r.restart()
	if r.scrub(); r.root() != want {
		t.Fatalf("got %+v; want %+v", r.root(), want)
	}
}

func FuzzStoredRow(f *testing.F) {
	s := object.Sibling{Dot: vclock.Dot{Actor: 1, Time: 2}, Content: &object.Content{Indexes: []object.Pair{{Name: "n_int", Value: "1"}}, Expires: 3}}
	for _, r := range []row{
		objectRow(testKey).with(record{Object: object.Object{}.Write(s, vclock.Clock{})}),
		objectRow(testKey).with(record{Damaged: true}),
		receiptRow(testKey, object.RequestID{1}).with(record{Dots: []vclock.Dot{s.Dot}}),
	} {
		f.Add(r.section == wire.Receipts, r.name, codec.Append(nil, &r.record))
	}
	f.Fuzz(func(t *testing.T, receipt bool, name, value []byte) {
		var id leafID
		if receipt {
			id.section = wire.Receipts
		}
		r, err := parseRow(append(id.prefix(dataPrefix, 0), name...))
		if err == nil {
			r.record, err = decodeRecord(value)
		}
		if err != nil {
			return
		}
		again := r.with(record{})
		if again.record, err = decodeRecord(codec.Append(nil, &r.record)); err != nil || again.summary() != r.summary() || !slices.Equal(r.name, name) {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
		if merged := r.Object.Merge(r.Object); !merged.Equal(r.Object) {
			t.Fatalf("%+v merges with itself into %+v", r.Object, merged)
		}
	})
}
