package handoff

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kvd/kvd/internal/cluster/wire"
)

func TestOnlyLeavesInWhichTheSourceHasSomethingElseDiffer(t *testing.T) {
	ours := &wire.Leaves{Digests: [wire.LeafCount]uint64{0: 1, 1: 2, 2: 3}}
	theirs := &wire.Leaves{Digests: [wire.LeafCount]uint64{0: 1, 2: 4, 255: 5}}
	if got := differing(ours, theirs); !bytes.Equal(got, []byte{2, 255}) {
		t.Fatal(got)
	}
	theirs.Damaged = []byte{0}
	if got := differing(ours, theirs); !bytes.Equal(got, []byte{0, 2, 255}) {
		t.Fatal("with damage:", got)
	}
}

func TestABatchForAnotherRangeMovesNoCursor(t *testing.T) {
	at := wire.Range{Exchange: 7, Partition: 1, Section: wire.Receipts, Leaves: []byte{3, 5, 9}, From: []byte{3, 'm'}}
	for name, change := range map[string]func(*wire.Rows){
		"an earlier exchange": func(b *wire.Rows) { b.Range.Exchange-- },
		"another partition":   func(b *wire.Rows) { b.Range.Partition++ },
		"another section":     func(b *wire.Rows) { b.Range.Section = wire.Objects },
		"no leaves":           func(b *wire.Rows) { b.Range.Leaves = nil },
		"a leaf left out":     func(b *wire.Rows) { b.Range.Leaves = []byte{3, 9} },
		"a later start":       func(b *wire.Rows) { b.Range.From = []byte{3, 'n'} },
		"a step back":         func(b *wire.Rows) { b.Next = []byte{3, 'a'} },
		"no progress":         func(b *wire.Rows) { b.Next = at.From },
		"a leap past its end": func(b *wire.Rows) { b.Range.Leaves, b.Next = []byte{3}, []byte{9, 'a'} },
	} {
		c, batch := cursor{at}, &wire.Rows{Range: at}
		if change(batch); c.advance(batch) || !reflect.DeepEqual(c.left, at) {
			t.Errorf("%s moved the cursor to %+v", name, c.left)
		}
	}
}

// answer is a source that sends up to limit of its rows, each a leaf and a name, for a range.
func answer(rows []string, r wire.Range, limit int) (batch *wire.Rows, sent []string) {
	for _, row := range rows {
		if !slices.Contains(r.Leaves, row[0]) || row < string(r.From) {
			continue
		}
		if len(sent) == limit {
			return &wire.Rows{Range: r, Next: []byte(row)}, sent
		}
		sent = append(sent, row)
	}
	return &wire.Rows{Range: r}, sent
}

func TestAPassIsWholeWhenBatchesRepeatOverlapAndArriveOutOfOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfDistinct(rapid.StringMatching("[1-4][a-f]"), rapid.ID).Draw(t, "rows")
		slices.Sort(rows)
		c := cursor{wire.Range{Exchange: 1, Leaves: []byte("1234")}}
		var inFlight []*wire.Rows
		contents := map[*wire.Rows][]string{}
		var passed []string
		for !c.done() {
			for range 2 {
				asked := c.left
				asked.Leaves = asked.Leaves[:rapid.IntRange(1, len(asked.Leaves)).Draw(t, "leaves")]
				batch, sent := answer(rows, asked, rapid.IntRange(1, 3).Draw(t, "limit"))
				inFlight, contents[batch] = append(inFlight, batch), sent
			}
			before := len(c.left.Leaves) + len(rows) - len(passed)
			for _, batch := range rapid.Permutation(inFlight).Draw(t, "order") {
				if c.advance(batch) {
					passed = append(passed, contents[batch]...)
				}
			}
			if len(c.left.Leaves)+len(rows)-len(passed) >= before {
				t.Fatalf("the cursor is stuck at %+v", c.left)
			}
		}
		if !slices.Equal(passed, rows) {
			t.Fatalf("the cursor passed %q; want %q", passed, rows)
		}
	})
}
