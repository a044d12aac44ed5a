package index

import (
	"bytes"
	"cmp"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kvd/kvd/object"
)

var integers = rapid.OneOf(
	rapid.StringMatching(`[-+]?[0-9]{1,45}`), rapid.StringMatching(`-?0?922337203685477580[6-9]`), rapid.StringMatching(`-?[1-9]{250,260}`),
)

func compareValues(a, b string) int {
	x, _ := new(big.Int).SetString(a, 10)
	y, _ := new(big.Int).SetString(b, 10)
	return x.Cmp(y)
}

func TestIntegersOfAnyWidthAreInOrder(t *testing.T) {
	names := rapid.SampledFrom([]string{"\x00", "\x00\x00k", "k", "\xff\xff"})
	rapid.Check(t, func(t *rapid.T) {
		given := object.Content{Indexes: []object.Pair{{Name: "n_int", Value: integers.Draw(t, "a")}, {Name: "n_int", Value: integers.Draw(t, "b")}}}
		stored, err := given.Normalize(1)
		if err != nil || !slices.IsSortedFunc(stored.Indexes, func(a, b object.Pair) int { return compareValues(a.Value, b.Value) }) {
			t.Fatalf("stored as %+v, %v", stored, err)
		}
		first := Row{object.Key{Bucket: "b", Name: names.Draw(t, "first")}, stored.Indexes[0]}
		last := Row{object.Key{Bucket: "b", Name: names.Draw(t, "last")}, stored.Indexes[len(stored.Indexes)-1]}
		want := cmp.Or(compareValues(first.Term.Value, last.Term.Value), strings.Compare(first.Key.Name, last.Key.Name))
		if got := bytes.Compare(first.Position(), last.Position()); got != want {
			t.Fatalf("%v and %v compare as %d", first, last, got)
		}

		low, high := given.Indexes[0].Value, integers.Draw(t, "high")
		for _, row := range []Row{first, last} {
			at := row.Position()
			if back, err := Parse(at); err != nil || back != row {
				t.Fatalf("%v came back as %v, %v", row, back, err)
			}
			inside := compareValues(low, row.Term.Value) <= 0 && compareValues(row.Term.Value, high) <= 0
			if Terms(row.Key, "n_int", low, high).Within(Range{at, After(at)}).Empty() == inside {
				t.Fatalf("the range from %s to %s is wrong about %v", low, high, row)
			}
		}
	})
}
