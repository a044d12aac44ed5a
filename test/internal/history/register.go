package history

import (
	"fmt"
	"io"
	"time"

	"github.com/anishathalye/porcupine"
)

// searchLimit bounds Porcupine's search on one key.
const searchLimit = 5 * time.Minute

// A register is the state of Porcupine's model.
type register struct {
	value string
	// deletes counts those that may yet take effect. Left pending as operations
	// of their own, each would double the search.
	deletes int
}

type effect uint8

const (
	reads effect = iota
	sets
	maySet
	mayDeleteLater
)

// A step is an operation on the register. The empty value is the absent key.
type step struct {
	effect effect
	value  string
	op     Op
}

func (s step) apply(r register) []register {
	set := register{s.value, r.deletes}
	switch {
	case s.effect == sets:
		return []register{set}
	case s.effect == maySet:
		return []register{r, set}
	case s.effect == mayDeleteLater:
		return []register{{r.value, r.deletes + 1}}
	case s.value == r.value:
		return []register{r}
	case s.value == "" && r.deletes > 0:
		return []register{{"", r.deletes - 1}}
	}
	return nil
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
	add := func(e effect, value string, op Op, start, end time.Duration) {
		steps = append(steps, porcupine.Operation{ClientId: op.Client, Input: step{e, value, op}, Call: int64(start), Return: int64(end)})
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
		case w.kind == Put && w.held != never: // otherwise no majority read has shown it, and it can come last
			add(sets, w.name, w.tries[0], w.start, max(w.start, w.held))
		case w.kind == Delete && w.held != never:
			add(sets, "", w.tries[0], w.start, w.held)
		case w.kind == Delete:
			add(mayDeleteLater, "", w.tries[0], w.start, w.start)
		}
		for _, try := range w.restamps() {
			if w.kind == Delete {
				add(mayDeleteLater, "", try, try.Start, try.Start)
			} else if try.Start <= w.lastShown {
				add(maySet, w.name, try, try.Start, w.lastShown)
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
