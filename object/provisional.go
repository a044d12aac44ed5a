package object

import "slices"

// A keyed last-write-wins write that cannot ask a majority of the owners for
// receipts may be the retry of a write that has long been replaced. Its new stamp
// must not raise the cut, which would kill the replacement for good. It is stored
// as a provisional sibling instead, and only hides the writes before it.
//
// For example, "old" is written at time 1 and replaced by "new" at 2. A retry of
// "old" on the far side of a split is stamped 3. When the sides meet, an owner with
// the receipt of the first try kills the retry as its twin, and "new" is still there.
// Had there been no first try, "old" would hide "new", as a later write should.

// hidden returns a test for the siblings that a provisional write hides. A request
// counts from its earliest live twin, so that a retry does not overtake other writes.
func (o Object) hidden() func(Sibling) bool {
	if !slices.ContainsFunc(o.Siblings, func(s Sibling) bool { return s.Provisional }) {
		return func(Sibling) bool { return false }
	}
	earliest := make(map[RequestID]Stamp)
	for _, s := range o.Siblings {
		if first, twin := earliest[s.Stamp.Request]; !twin || s.Stamp.Compare(first) < 0 {
			earliest[s.Stamp.Request] = s.Stamp
		}
	}
	var latest Stamp
	for _, s := range o.Siblings {
		if first := earliest[s.Stamp.Request]; s.Provisional && first.Compare(latest) > 0 {
			latest = first
		}
	}
	return func(s Sibling) bool { return earliest[s.Stamp.Request].Compare(latest) < 0 }
}

// Hidden counts the siblings that provisional writes hide. They take room until a write replaces them.
func (o Object) Hidden() int {
	return len(o.Siblings) - len(o.Without(o.hidden()).Siblings)
}
