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
//	put NAME +TERM..., delete NAME, get VALUE..., list KEY..., find TERM...
//
// Each takes place after the one before unless it has "@START-END", where the nth
// would have @10n-10n+5. Further words: "#N" for the context of the Nth operation, an
// outcome, "weak", "sloppy" and "settled". "skewed" or "lost-copies" anywhere marks the history.
// A write may have a condition, and then "refused", "ttl=N" and "fence=N"; the nth has the fence n.
// A find asks for the terms from a to z; ">TERM" has it go on after that one, "more" gives it a continuation, and "desc" reverses it.
func script(t *testing.T, mode Mode, text string) History {
	t.Helper()
	var h History
	for i, line := range strings.Split(text, ";") {
		words, n := strings.Fields(line), i+1
		op := Op{
			ID: n, Client: n, Key: "k", Mode: mode, Kind: Kind(words[0]), Outcome: OK, Majority: true,
			Start: time.Duration(10 * n), End: time.Duration(10*n + 5),
		}
		if words[0] == "list" || words[0] == "find" {
			h.Pages = append(h.Pages, scriptedPage(op.Start, op.End, words))
			continue
		}
		for _, word := range words[1:] {
			var err error
			switch outcome := Outcome(word); {
			case word[0] == '@':
				_, err = fmt.Sscanf(word, "@%d-%d", &op.Start, &op.End)
			case word[0] == '+':
				op.Terms = append(op.Terms, word[1:])
			case word[0] == '#':
				op.Basis, err = strconv.Atoi(word[1:])
			case outcome == NotApplied || outcome == Unknown || outcome == Unanswered:
				op.Outcome = outcome
			case strings.HasPrefix(word, "if-"):
				op.If, op.Fence = Condition(word), int64(n)
			case strings.HasPrefix(word, "fence="):
				_, err = fmt.Sscanf(word, "fence=%d", &op.Fence)
			case strings.HasPrefix(word, "ttl="):
				_, err = fmt.Sscanf(word, "ttl=%d", &op.TTL)
			case word == "refused":
				op.Outcome, op.Refused = NotApplied, true
			case word == "weak":
				op.Majority = false
			case word == "sloppy":
				op.Majority, op.Sloppy = false, true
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

func scriptedPage(start, end time.Duration, words []string) Page {
	p := Page{Start: start, End: end, Keys: []string{"k"}}
	if words[0] == "find" {
		p.Low, p.High = "a", "z"
	}
	for _, word := range words[1:] {
		switch {
		case word == "more":
			p.More = true
		case word == "desc":
			p.Descending = true
		case word[0] == '>':
			p.After = Row{word[1:], "k"}
		case words[0] == "list":
			p.Rows = append(p.Rows, Row{Key: word})
		default:
			p.Rows = append(p.Rows, Row{word, "k"})
		}
	}
	return p
}
