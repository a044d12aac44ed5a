package object_test

import (
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kvd/kvd/object"
)

func TestTheNormalFormIgnoresOrderCaseAndRepeatsOfTerms(t *testing.T) {
	term := rapid.Custom(func(t *rapid.T) object.Pair {
		return object.Pair{
			Name:  rapid.SampledFrom([]string{"a_bin", "A_BIN", "b_bin", "n_int", "N_int"}).Draw(t, "name"),
			Value: rapid.SampledFrom([]string{"2", "02", "+2", "10", "-1", "-0", "0"}).Draw(t, "term"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		terms := rapid.SliceOf(term).Draw(t, "terms")
		given := object.Content{MediaType: "Text/Plain; charset=utf-8", Meta: slices.Clone(terms), Indexes: slices.Clone(terms)}
		normal, err := given.Normalize(1)
		if err != nil || !slices.Equal(given.Meta, terms) || !slices.Equal(given.Indexes, terms) {
			t.Fatalf("the content was refused (%v), or changed", err)
		}
		given.Indexes = rapid.Permutation(slices.Concat(terms, terms)).Draw(t, "shuffled")
		for _, same := range []object.Content{*normal, given} {
			if again, err := same.Normalize(1); err != nil || !reflect.DeepEqual(again, normal) {
				t.Fatalf("%+v became %+v (%v), want %+v", same, again, err, normal)
			}
		}
	})
}
