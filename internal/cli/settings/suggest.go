package settings

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// shortestGuess is the length below which a name resembles too many others: --db is no slip for --pb.
const shortestGuess = 3

// Suggest returns the name that someone who wrote an unknown one most likely meant: one that was
// misspelt, cut short (token for token-file) or given another word (data-dir for data).
// A wrong guess is worse than none, so it makes none between several of the last two kinds.
func Suggest(written string, names []string) (string, bool) {
	if meant, found := misspelt(written, names); found {
		return meant, true
	}
	written = plain(written)
	alike := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		cutShort := len(written) >= shortestGuess && strings.HasPrefix(name, written)
		return !cutShort && !strings.HasPrefix(written, name+"-")
	})
	if len(alike) != 1 {
		return "", false
	}
	return alike[0], true
}

// misspelt is stricter than Suggest: it allows one slip, or one in every four letters.
func misspelt(written string, names []string) (meant string, found bool) {
	written = plain(written)
	for _, name := range names {
		allowed := max(1, len(written)/4)
		if min(len(written), len(name)) < shortestGuess {
			allowed = 0
		}
		if n := slips(written, name); n <= allowed && (!found || n < slips(written, meant)) {
			meant, found = name, true
		}
	}
	return meant, found
}

// slips counts the letters that are wrong, missing or extra. One pair that has changed places counts once.
func slips(written, name string) int {
	least := levenshtein.ComputeDistance(written, name)
	for i := range len(written) - 1 {
		swapped := written[:i] + written[i+1:i+2] + written[i:i+1] + written[i+2:]
		least = min(least, 1+levenshtein.ComputeDistance(swapped, name))
	}
	return least
}

func plain(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "-")) }
