package httpapi

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/kvd/kvd/httpapi/headers"
	"github.com/kvd/kvd/object"
)

// parseIndexes returns the index terms in a request's headers.
func parseIndexes(h http.Header, keyBytes int) ([]object.Pair, error) {
	indexes, err := namedHeaders(h, "Index-", func(line string) []string { return headers.TermSeparator.Split(line, -1) })
	if err != nil {
		return nil, err
	}
	return indexRows(indexes, keyBytes)
}

// indexRows returns the terms of a value, sorted and without repeats. The names are in lower case.
func indexRows(indexes map[string][]string, keyBytes int) ([]object.Pair, error) {
	var rows []object.Pair
	for name, terms := range indexes {
		if err := checkIndexName(name); err != nil {
			return nil, err
		}
		terms, err := normalTerms(name, terms)
		if err != nil {
			return nil, err
		}
		for _, term := range terms {
			rows = append(rows, object.Pair{Name: name, Value: term})
		}
	}
	size := 0
	for _, row := range rows {
		if size += len(row.Name) + len(row.Value) + keyBytes; size > maxIndexRowsBytes {
			return nil, badRequest("the value's %d index rows, each a name, a term and the key, are over the limit of %d bytes", len(rows), maxIndexRowsBytes)
		}
	}
	slices.SortStableFunc(rows, func(a, b object.Pair) int { return cmp.Compare(a.Name, b.Name) })
	return rows, nil
}

func checkIndexName(name string) error {
	if len(name) <= len("_bin") || !strings.HasSuffix(name, "_bin") && !isIntIndex(name) {
		return badRequest("the index %.100q needs a name followed by _bin or _int", name)
	}
	return nil
}

func isIntIndex(name string) bool { return strings.HasSuffix(name, "_int") }

// normalTerms gives the terms of one index one spelling and one order.
func normalTerms(name string, terms []string) ([]string, error) {
	for _, term := range terms {
		if term == "" || len(term) > maxIndexTermBytes {
			return nil, badRequest("the index %.100q has a term of %d bytes; it must have 1 to %d", name, len(term), maxIndexTermBytes)
		}
	}
	if !isIntIndex(name) {
		slices.Sort(terms)
		return slices.Compact(terms), nil
	}
	numbers := make([]int64, len(terms))
	for i, term := range terms {
		var err error
		if numbers[i], err = strconv.ParseInt(term, 10, 64); err != nil {
			return nil, badRequest("the index %.100q has the term %.40q; it takes 64-bit integers, in a header with a comma and a space between them", name, term)
		}
	}
	slices.Sort(numbers)
	for i, n := range numbers {
		terms[i] = strconv.FormatInt(n, 10)
	}
	return slices.Compact(terms), nil
}

// joinIndexTerms puts the terms of each index together.
func joinIndexTerms(h http.Header) {
	for name, terms := range h {
		if strings.HasPrefix(name, "x-riak-index-") || strings.HasPrefix(name, "x-kvd-index-") {
			h[name] = joinLines(terms)
		}
	}
}
