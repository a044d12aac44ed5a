package object

// SiblingLimits bounds what one key may hold.
type SiblingLimits struct {
	Count int
	// Bytes bounds the sum of the siblings' sizes, as [Content.Size] gives them.
	Bytes int64
}

// TooMany reports whether so many siblings are past the limit.
func (l SiblingLimits) TooMany(count int) bool { return count > l.Count }

// TooLarge reports whether so many siblings, with so many bytes together, are past
// the limit. A single value never is, since values have a limit of their own.
func (l SiblingLimits) TooLarge(count, bytes int) bool { return count > 1 && int64(bytes) > l.Bytes }
