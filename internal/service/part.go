package service

// A Part selects some of a value's bytes.
type Part struct {
	// Offset is where it starts. A negative one counts from the value's end.
	Offset int64
	// Length is the most bytes that it has, or nil for all the rest.
	Length *int64
}

// Of returns as much of the part as the value has, which may be nothing.
func (p Part) Of(value []byte) []byte {
	size := int64(len(value))
	start := min(p.Offset, size)
	if start < 0 {
		start = max(0, size+start)
	}
	if p.Length == nil {
		return value[start:]
	}
	return value[start : start+min(*p.Length, size-start)]
}
