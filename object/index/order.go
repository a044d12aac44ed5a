package index

import "bytes"

// An Order is the direction in which a range is read.
//
// Its methods speak of positions and of bounds. A bound, such as either end of a Range, lies
// between two positions in both orders: just below the position that has the same bytes.
type Order uint8

// The orders. One is exactly the other's reverse.
const (
	Ascending Order = iota
	Descending
)

// Compare is negative if a comes first. It takes two positions, or two bounds.
func (o Order) Compare(a, b []byte) int {
	if o == Descending {
		a, b = b, a
	}
	return bytes.Compare(a, b)
}

// Precedes reports whether a reader comes to the position before the bound.
func (o Order) Precedes(position, bound []byte) bool {
	return (bytes.Compare(position, bound) < 0) != (o == Descending)
}

// Before returns the bound at which a reader has the position next.
func (o Order) Before(position []byte) []byte {
	if o == Descending {
		return After(position)
	}
	return position
}

// After returns the bound at which a reader has just passed the position.
func (o Order) After(position []byte) []byte {
	if o == Descending {
		return position
	}
	return After(position)
}

// End returns the bound at which a reader has passed all of r.
func (o Order) End(r Range) []byte {
	if o == Descending {
		return r.From
	}
	return r.To
}

// Rest returns the part of r that a reader at the bound has yet to pass.
func (o Order) Rest(r Range, bound []byte) Range {
	if o == Descending {
		return r.Within(Range{r.From, bound})
	}
	return r.Within(Range{bound, r.To})
}
