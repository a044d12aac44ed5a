package history

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Rule is a way in which a history can be wrong.
type Rule string

// The rules. The first three hold for every read, the rest for majority reads and queries.
const (
	// Phantom is a value or a row that nobody had yet begun to write.
	Phantom Rule = "phantom value"
	// RefusedSeen is a value of which every try was reported as not applied.
	RefusedSeen Rule = "not-applied write seen"
	// Malformed is a value shown twice, siblings in a register, or a row out of place.
	Malformed Rule = "malformed read"
	// Lost is an acknowledged or shown value that is missing, though nothing may have replaced it.
	Lost Rule = "lost write"
	// Resurrected is a value shown after a write that replaced it.
	Resurrected Rule = "resurrection"
	// FalseSibling is a value shown beside a write that replaced it.
	FalseSibling Rule = "false sibling"
	// WentBack is a value shown after an earlier read had found it gone.
	WentBack Rule = "read went back"
	// MissingRow is a page without the row of an acknowledged or shown value that nothing may have replaced.
	MissingRow Rule = "missing row"
	// StaleRow is a row of which every value had been replaced before its page was asked for.
	StaleRow Rule = "stale row"
	// NotLinearizable is a register whose operations fit no single order.
	NotLinearizable Rule = "not linearizable"
	// TwoWinners is two conditional writes that took effect on the same version.
	TwoWinners Rule = "two winners"
	// VerdictChanged is a conditional write of which one try was refused, and another succeeded.
	VerdictChanged Rule = "verdict changed"
	// BadFence is a fence that is missing, is not the same for all tries of one write, or does not grow.
	BadFence Rule = "bad fence"
	// CountedTwice is a total that has an increment more than once.
	CountedTwice Rule = "counted twice"
	// Undecided is a register for which the search for such an order ran out of time.
	Undecided Rule = "undecided"
)

// A Violation is a broken promise.
type Violation struct {
	Key  string
	Rule Rule
	// Detail says which operations show it.
	Detail string
	// Ops are those operations: the read first. It is empty if the whole history is to blame.
	Ops []Op
}

// Error names the key and the rule, and lists the operations.
func (v Violation) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "key %q: %s: %s", v.Key, v.Rule, v.Detail)
	for _, op := range v.Ops {
		fmt.Fprintf(&b, "\n\t%v", op)
	}
	return b.String()
}

// Check returns each malformed page, or else the first violation on each key that has one.
func (h History) Check() []Violation {
	if len(h.Drops) > 0 {
		return h.checkLives()
	}
	byKey := map[string][]Op{}
	for _, op := range h.Ops {
		byKey[op.Key] = append(byKey[op.Key], op)
	}
	var violations []Violation
	pages := map[string][]Page{}
	for _, p := range h.Pages {
		if v := p.checkShape(); v != nil {
			violations = append(violations, *v)
		}
		for _, name := range p.Keys {
			pages[name] = append(pages[name], p)
			if byKey[name] == nil {
				byKey[name] = []Op{} // a key that nobody touched must have no row
			}
		}
	}
	if len(violations) > 0 {
		return violations
	}
	for _, name := range slices.Sorted(maps.Keys(byKey)) {
		k := newKey(h, byKey[name])
		k.name, k.pages = name, pages[name]
		for _, check := range []func() *Violation{k.checkValues, k.checkConditions, k.checkReads, k.checkRegister, k.checkPages} {
			if v := check(); v != nil {
				v.Key = name
				violations = append(violations, *v)
				break
			}
		}
	}
	return slices.Concat(violations, checkEachKey(h.Counts, h.checkCounter), checkEachKey(h.SetOps, h.checkSet))
}

// Err returns the violations as one error, or nil.
func (h History) Err() error {
	var errs []error
	for _, v := range h.Check() {
		errs = append(errs, v)
	}
	return errors.Join(errs...)
}

func violation(rule Rule, ops []Op, format string, args ...any) *Violation {
	return &Violation{Rule: rule, Ops: ops, Detail: fmt.Sprintf(format, args...)}
}

// checkValues holds every read, however weak, to what was written.
func (k *key) checkValues() *Violation {
	for _, r := range k.reads {
		if k.mode == Register && len(r.Values) > 1 {
			return violation(Malformed, []Op{r}, "a register has siblings")
		}
		for i, value := range r.Values {
			switch w := k.writes[value]; {
			case slices.Contains(r.Values[:i], value):
				return violation(Malformed, []Op{r}, "%q is shown twice", value)
			case w == nil || w.kind != Put || r.End < w.tries[0].Start:
				return violation(Phantom, []Op{r}, "nobody had written %q", value)
			case r.End < w.start:
				return violation(RefusedSeen, w.after(r), "%q is shown", value)
			}
		}
	}
	return nil
}

// checkEachKey returns what check finds in the operations on each key, in the order of the keys.
func checkEachKey[O interface{ key() string }](ops []O, check func([]O) *Violation) (violations []Violation) {
	byKey := map[string][]O{}
	for _, op := range ops {
		byKey[op.key()] = append(byKey[op.key()], op)
	}
	for _, name := range slices.Sorted(maps.Keys(byKey)) {
		if v := check(byKey[name]); v != nil {
			v.Key = name
			violations = append(violations, *v)
		}
	}
	return violations
}

func (o Op) key() string { return o.Key }
