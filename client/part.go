package client

import (
	"context"
	"fmt"

	"github.com/kvd/kvd/httpapi/api"
)

// A Range is a part of a value. The zero Range has no bytes.
type Range struct {
	// Offset is where it starts. A negative one counts from the value's end.
	Offset int64
	// Length is the most bytes that it has, or ToEnd.
	Length int64
}

// ToEnd is the Length of a Range that has all the rest of the value.
const ToEnd = 1<<63 - 1

// Head is Get without the values' bytes, which stay in the cluster. Each Value has its Size, and no Data.
func (c *Client) Head(ctx context.Context, key Key) (Object, error) {
	return c.GetRange(ctx, key, Range{})
}

// GetRange is Get for a part of each value, and only that part is sent. Each Value has its whole Size, and as
// Data however much of the range it holds, which may be nothing. Parts belong together if their ETags are equal.
func (c *Client) GetRange(ctx context.Context, key Key, part Range) (Object, error) {
	result := c.Batch(ctx, []Op{{Verb: OpGet, Key: key, Range: &part}})[0]
	return result.Object, result.Err
}

// encode returns nil for a nil Range, which is the whole value.
func (r *Range) encode(verb Verb) (*api.Range, error) {
	switch {
	case r == nil:
		return nil, nil
	case verb != OpGet:
		return nil, fmt.Errorf("only OpGet takes Op.Range, not %q", verb)
	case r.Length < 0:
		return nil, fmt.Errorf("the range's Length is %d; it must be 0 or more, or ToEnd", r.Length)
	}
	return &api.Range{Offset: r.Offset, Length: new(r.Length)}, nil
}
