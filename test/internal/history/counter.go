package history

// CounterDigits is how many increments a counter gets. Each adds 1 to a digit of its own in
// base 4, so a total shows exactly which have counted, and whether one has counted twice.
const CounterDigits = 31

// A Count is an operation on a counter: a Put is one try of an increment.
type Count struct {
	Op
	// Digit is the increment's, and Total what a Get found.
	Digit int
	Total int64
}

// Amount returns what the increment adds.
func (c Count) Amount() int64 { return 1 << (2 * c.Digit) }

func (c Count) times(digit int) int64 { return c.Total >> (2 * digit) & 3 }

func (h History) checkCounter(ops []Count) *Violation {
	for _, read := range ops {
		for digit := 0; read.Kind == Get && read.Outcome == OK && digit <= CounterDigits; digit++ {
			if v := h.checkDigit(read, digit, ops); v != nil {
				return v
			}
		}
	}
	return nil
}

func (h History) checkDigit(read Count, digit int, ops []Count) *Violation {
	begun := false
	for _, c := range ops {
		try := c.Kind == Put && c.Digit == digit
		begun = begun || try && c.Outcome != NotApplied && c.Start <= read.End
		held := c.Outcome == OK && (c.Majority || try && read.Settled && !h.LostCopies) && (try || c.Kind == Get && c.times(digit) > 0)
		if read.Majority && held && c.End < read.Start && read.times(digit) == 0 {
			return violation(Lost, []Op{read.Op, c.Op}, "the total %d lacks increment %d", read.Total, digit)
		}
	}
	switch {
	// A weak read may count a twin twice, which can carry into the next digit.
	case !read.Majority || read.times(digit) == 0:
	case !begun:
		return violation(Phantom, []Op{read.Op}, "the total %d has increment %d, which had not begun or was not applied", read.Total, digit)
	case read.times(digit) > 1:
		return violation(CountedTwice, []Op{read.Op}, "the total %d has increment %d more than once", read.Total, digit)
	}
	return nil
}
