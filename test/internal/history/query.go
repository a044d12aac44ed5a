package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Row is a key with one of its terms. In a listing the term is empty.
type Row struct{ Term, Key string }

// Compare orders rows as an ascending query does, if the history's names of keys sort as the keys do.
func (r Row) Compare(other Row) int {
	return cmp.Or(cmp.Compare(r.Term, other.Term), cmp.Compare(r.Key, other.Key))
}

// A Page is one successful answer to a listing or an index query. It is no
// snapshot, so each row may reflect any moment from Start to End.
type Page struct {
	Client     int
	Start, End time.Duration
	// Keys are all those in the bucket.
	Keys []string
	// Low and High bound the terms, and are included. In a listing both are empty.
	Low, High string
	// Descending reverses the order.
	Descending bool
	// After is the last row of the page before, or zero.
	After Row
	Rows  []Row
	// More says that the page had a continuation, and so ends at its last row.
	More bool

	// RequestID ties the page to its messages. Node is only for people.
	Node, RequestID string
}

// String describes the page on one line.
func (p Page) String() string {
	return fmt.Sprintf("%.6f-%.6f client %d: query %q to %q, descending: %t, after %v = %v, more: %t [%s %.8s]",
		p.Start.Seconds(), p.End.Seconds(), p.Client, p.Low, p.High, p.Descending, p.After, p.Rows, p.More, p.Node, p.RequestID)
}

// follows reports whether a comes after b in the page's order.
func (p Page) follows(a, b Row) bool {
	if p.Descending {
		a, b = b, a
	}
	return a.Compare(b) > 0
}

// spans reports whether the page must have the row, if that exists.
func (p Page) spans(r Row) bool {
	if p.More && (len(p.Rows) == 0 || p.follows(r, p.Rows[len(p.Rows)-1])) {
		return false
	}
	return p.Low <= r.Term && r.Term <= p.High && (p.After == Row{} || p.follows(r, p.After))
}

// termsOf returns the terms under which the page's query finds a write.
func (p Page) termsOf(w *write) []string {
	switch {
	case w.kind != Put:
		return nil
	case p.High == "":
		return []string{""}
	}
	return w.tries[0].Terms
}

func (p Page) violation(key string, rule Rule, ops []Op, format string, args ...any) *Violation {
	return &Violation{Key: key, Rule: rule, Ops: ops, Detail: fmt.Sprintf(format, args...) + "\n\t" + p.String()}
}

// checkShape demands rows that were asked for, each once and in order.
func (p Page) checkShape() *Violation {
	for i, r := range p.Rows {
		if !slices.Contains(p.Keys, r.Key) || !p.spans(r) || i > 0 && !p.follows(r, p.Rows[i-1]) {
			return p.violation(r.Key, Malformed, nil, "the row %v is out of range or out of order", r)
		}
	}
	return nil
}

// checkPages relies on the deaths that checkReads has found.
func (k *key) checkPages() *Violation {
	for _, p := range k.pages {
		if v := cmp.Or(k.checkRowsShown(p), k.checkRowsOwed(p)); v != nil {
			return v
		}
	}
	return nil
}

func (k *key) checkRowsShown(p Page) *Violation {
	for _, r := range p.Rows {
		if r.Key != k.name {
			continue
		}
		sources := slices.DeleteFunc(slices.Clone(k.applied), func(w *write) bool { return w.start > p.End || !slices.Contains(p.termsOf(w), r.Term) })
		if len(sources) == 0 {
			return p.violation(k.name, Phantom, nil, "no write that may have been applied gives the row %v", r)
		}
		if !slices.ContainsFunc(sources, func(v *write) bool { return !k.goneBefore(v, p.Start) }) {
			last := sources[len(sources)-1]
			return p.violation(k.name, StaleRow, last.after(), "the row %v is shown, though every value with it was gone, the last %q", r, last.name)
		}
	}
	return nil
}

// goneBefore reports whether a majority was without v for good before the time.
func (k *key) goneBefore(v *write, t time.Duration) bool {
	if v.death.at < t {
		return true
	}
	// In a register any later write replaces v, with or without a context.
	return k.mode == Register && !k.skewed && slices.ContainsFunc(k.applied, func(w *write) bool {
		return w.held < t && (v.end < w.start && !w.conditional() || v.held < w.start && !k.mayReturn(v))
	})
}

func (k *key) checkRowsOwed(p Page) *Violation {
	for _, v := range k.applied {
		if v.held >= p.Start || v.death.at < p.Start {
			continue
		}
		for _, term := range p.termsOf(v) {
			r := Row{term, k.name}
			if p.spans(r) && !slices.Contains(p.Rows, r) && !k.explains(k.readWithout(p, term), v, map[*write]bool{}) {
				return p.violation(k.name, MissingRow, v.after(v.proof), "the row %v of %q is missing, though no write may have removed it", r, v.name)
			}
		}
	}
	return nil
}

// readWithout returns a read that shows every value which a page that lacks the term may have met.
func (k *key) readWithout(p Page, term string) Op {
	r := Op{Kind: Get, Start: p.Start, End: p.End}
	for _, w := range k.applied {
		if w.kind == Put && w.start <= p.End && !slices.Contains(p.termsOf(w), term) {
			r.Values = append(r.Values, w.name)
		}
	}
	return r
}
