package history

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// searchLimit bounds Porcupine's search on one key.
const searchLimit = 5 * time.Minute

// A register is the state of Porcupine's model.
type register struct {
	value string
	// deletes counts those that may yet take effect, and puts those that may and that no read
	// has shown. Left pending as operations of their own, each would double the search.
	deletes, puts int
}

// unshown is the value of a put that no read has shown. Only a refusal can tell of one.
const unshown = "?"

type effect uint8

const (
	reads effect = iota
	sets
	maySet
	mayDeleteLater
	mayPutLater
	// swaps sets the value if the register has the expected one, and refuses demands that it has another.
	swaps
	refuses
)

// A step is an operation on the register. The empty value is the absent key.
type step struct {
	effect          effect
	value, expected string
	op              Op
	key             *key
	start, end      time.Duration
}

func (s step) apply(r register) []register {
	set := register{s.value, r.deletes, r.puts}
	switch s.effect {
	case sets:
		return []register{set}
	case maySet:
		return []register{r, set}
	case mayDeleteLater:
		return []register{{r.value, r.deletes + 1, r.puts}}
	case mayPutLater:
		return []register{{r.value, r.deletes, r.puts + 1}}
	case reads:
		return s.find(r, s.value)
	case swaps:
		found := s.find(r, s.expected)
		for i := range found {
			found[i].value = s.value
		}
		return found
	}
	if s.mayShow(r, r.value) && r.value != s.expected || s.mayShow(r, "") && s.expected != "" {
		return []register{r}
	}
	var next []register
	if r.puts > 0 {
		next = append(next, register{unshown, r.deletes, r.puts - 1})
	}
	if s.expected != "" {
		next = append(next, s.find(r, "")...)
	}
	return next
}

// find returns the register once the step has found a value in it; nothing if it cannot.
func (s step) find(r register, value string) []register {
	switch {
	case s.mayShow(r, value):
		return []register{r}
	case value == "" && r.deletes > 0:
		return []register{{"", r.deletes - 1, r.puts}}
	}
	return nil
}

// mayShow reports whether the step may take the register to hold a value, with no further write.
//
// Finding a value expired leaves it in the register. A swap that was judged just before
// the expiry takes effect just after, and a read between the two finds nothing.
func (s step) mayShow(r register, value string) bool {
	held := s.key.writes[r.value]
	if value == "" {
		return r.value == "" || s.key.mayHaveExpired(held, s.end)
	}
	return value == r.value && !s.key.hasExpired(held, s.start)
}

func registerModel() porcupine.Model {
	return (&porcupine.NondeterministicModel{
		Init: func() []any { return []any{register{}} },
		Step: func(state, input, _ any) []any {
			var next []any
			for _, r := range input.(step).apply(state.(register)) {
				next = append(next, r)
			}
			return next
		},
		DescribeOperation: func(input, _ any) string {
			s := input.(step)
			return fmt.Sprintf("#%d %s %q", s.op.ID, s.op.Kind, s.value)
		},
		DescribeState: func(state any) string { return fmt.Sprintf("%q", state.(register).value) },
	}).ToModel()
}

// steps turns the key's history into Porcupine's. Weak reads are left out, and a
// weak write is one whose outcome is unknown.
func (k *key) steps() []porcupine.Operation {
	var steps []porcupine.Operation
	addStep := func(s step) {
		s.key = k
		steps = append(steps, porcupine.Operation{ClientId: s.op.Client, Input: s, Call: int64(s.start), Return: int64(s.end)})
	}
	add := func(e effect, value string, op Op, start, end time.Duration) {
		addStep(step{effect: e, value: value, op: op, start: start, end: end})
	}
	// What a condition found is not held against it if a write that may be withdrawn had begun.
	sure := func(end time.Duration) bool {
		return !slices.ContainsFunc(k.withdrawable, func(w *write) bool { return w.start <= end })
	}
	for _, w := range k.refused {
		refusal := w.tries[slices.IndexFunc(w.tries, func(try Op) bool { return try.Refused })]
		if w.exact() && sure(refusal.End) {
			addStep(step{effect: refuses, expected: strings.Join(w.expects(), ""), op: refusal, start: w.tries[0].Start, end: refusal.End})
		}
	}
	for _, r := range k.reads {
		if r.Majority && len(r.Values) == 0 {
			add(reads, "", r, r.Start, r.End)
		} else if r.Majority {
			add(reads, r.Values[0], r, r.Start, r.End)
		}
	}
	for _, w := range k.applied {
		switch {
		case w.exact() && w.held != never && sure(w.held):
			swap := step{effect: swaps, expected: strings.Join(w.expects(), ""), op: w.tries[0], start: w.start, end: max(w.start, w.held)}
			if w.kind == Put {
				swap.value = w.name
			}
			addStep(swap)
			if k.mayHaveJudgedProvisional(w) {
				add(maySet, swap.expected, swap.op, swap.start, swap.end)
			}
		case w.kind == Put && w.held != never:
			add(sets, w.name, w.tries[0], w.start, max(w.start, w.held))
		case w.kind == Delete && w.held != never:
			add(sets, "", w.tries[0], w.start, w.held)
		case w.kind == Delete:
			add(mayDeleteLater, "", w.tries[0], w.start, w.start)
		case len(k.refused) > 0: // otherwise nothing tells of the put, and it can come last
			add(mayPutLater, "", w.tries[0], w.start, w.start)
		}
		if w.held == never && w.tries[0].TTL > 0 {
			add(mayDeleteLater, "", w.tries[0], w.start, w.start) // it may have taken effect, and expired
		}
		for _, try := range w.restamps() {
			if w.kind == Delete {
				add(mayDeleteLater, "", try, try.Start, try.Start)
			} else if try.Start <= w.lastShown {
				add(maySet, w.name, try, try.Start, w.lastShown)
			}
			if w.kind == Put && len(k.refused) > 0 {
				add(mayPutLater, "", try, try.Start, try.Start)
			}
		}
	}
	return steps
}

func (k *key) checkRegister() *Violation {
	if k.mode != Register || k.skewed {
		return nil
	}
	switch porcupine.CheckOperationsTimeout(registerModel(), k.steps(), searchLimit) {
	case porcupine.Illegal:
		return violation(NotLinearizable, nil, "no order of its majority reads and writes fits their times")
	case porcupine.Unknown:
		return violation(Undecided, nil, "no order was found in %s", searchLimit)
	}
	return nil
}

// Picture writes Porcupine's HTML page for a register: its operations, and the longest orders that fit.
func (h History) Picture(w io.Writer, key string) error {
	ops := h.Of(key)
	if len(ops) == 0 || ops[0].Mode != Register {
		return fmt.Errorf("key %q is not a register in this history", key)
	}
	model := registerModel()
	_, info := porcupine.CheckOperationsVerbose(model, newKey(h, ops).steps(), searchLimit)
	return porcupine.Visualize(model, info, w)
}
