package history

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

// script parses a history of one key. Operations are separated by ";" and numbered from 1:
//
//	put NAME, delete NAME, get VALUE...
//
// Each takes place after the one before unless it has "@START-END", where the nth
// would have @10n-10n+5. Further words: "#N" for the context of the Nth operation, an
// outcome, "weak" and "settled". "skewed" or "lost-copies" anywhere marks the history.
func script(t *testing.T, mode Mode, text string) History {
	t.Helper()
	var h History
	for line := range strings.SplitSeq(text, ";") {
		words, n := strings.Fields(line), len(h.Ops)+1
		op := Op{
			ID: n, Client: n, Key: "k", Mode: mode, Kind: Kind(words[0]), Outcome: OK, Majority: true,
			Start: time.Duration(10 * n), End: time.Duration(10*n + 5),
		}
		for _, word := range words[1:] {
			var err error
			switch outcome := Outcome(word); {
			case word[0] == '@':
				_, err = fmt.Sscanf(word, "@%d-%d", &op.Start, &op.End)
			case word[0] == '#':
				op.Basis, err = strconv.Atoi(word[1:])
			case outcome == NotApplied || outcome == Unknown || outcome == Unanswered:
				op.Outcome = outcome
			case word == "weak":
				op.Majority = false
			case word == "settled":
				op.Settled = true
			case word == "skewed":
				h.Skewed = true
			case word == "lost-copies":
				h.LostCopies = true
			case op.Kind == Get:
				op.Values = append(op.Values, word)
			default:
				op.Write = word
			}
			if err != nil {
				t.Fatalf("%q: %v", word, err)
			}
		}
		h.Ops = append(h.Ops, op)
	}
	return h
}
