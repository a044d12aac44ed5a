package settings

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns the name that someone who wrote an unknown one most likely meant.
func Suggest(written string, names []string) (string, bool) {
	if meant, found := misspelt(written, names); found {
		return meant, true
	}
	written = plain(written)
	return closest(written, slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		overlaps := strings.Contains(written, name) || len(written) > 2 && strings.Contains(name, written)
		return !overlaps && levenshtein.ComputeDistance(written, name) > 2
	}))
}

// misspelt is stricter than Suggest: it allows one slip in every three letters.
func misspelt(written string, names []string) (string, bool) {
	written = plain(written)
	meant, found := closest(written, names)
	return meant, found && levenshtein.ComputeDistance(written, meant) <= max(1, len(meant)/3)
}

func closest(written string, names []string) (string, bool) {
	if len(names) == 0 {
		return "", false
	}
	return slices.MinFunc(names, func(a, b string) int {
		return cmp.Compare(levenshtein.ComputeDistance(written, a), levenshtein.ComputeDistance(written, b))
	}), true
}

func plain(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "-")) }
