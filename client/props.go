package client

import (
	"context"
	"encoding/json"

	"github.com/kvd/kvd/internal/backend"
)

// Props are the properties of a bucket or a type, as encoding/json gives and
// takes them: Props{"allow_mult": true, "w": "all", "ttl": 3600}.
//
// In the methods on properties, a Bucket without a Name stands for its type.
type Props map[string]any

// Props returns all the properties in force, inherited ones included.
func (c *Client) Props(ctx context.Context, b Bucket) (Props, error) {
	var found backend.Props
	err := c.retry(ctx, "read the properties of "+b.String(), false, func(call backend.Call) (failure *backend.Failure) {
		found, failure = call.Props(ctx, b.scope())
		return failure
	})
	if err != nil {
		return nil, err
	}
	return decodeProps(found), nil
}

// SetProps changes the given properties, and leaves the others. It creates a type that is new.
func (c *Client) SetProps(ctx context.Context, b Bucket, props Props) error {
	action, changes := "set the properties of "+b.String(), backend.Props{}
	for name, value := range props {
		text, err := json.Marshal(value)
		if err != nil {
			return &Error{action: action, cause: err, outcome: ErrNotApplied}
		}
		changes[name] = text
	}
	return c.retry(ctx, action, true, func(call backend.Call) *backend.Failure { return call.SetProps(ctx, b.scope(), changes) })
}

// ResetProps has a bucket inherit all its properties from its type again.
func (c *Client) ResetProps(ctx context.Context, b Bucket) error {
	action := "reset the properties of " + b.String()
	if b.Name == "" {
		return &Error{action: action, cause: errNoBucket, outcome: ErrNotApplied}
	}
	return c.retry(ctx, action, true, func(call backend.Call) *backend.Failure { return call.ResetProps(ctx, b.scope()) })
}

// StoredProps returns every named type, and every bucket with properties of its
// own, each with only those that were set on it.
func (c *Client) StoredProps(ctx context.Context) (stored map[Bucket]Props, err error) {
	err = c.retry(ctx, "list the stored properties", false, func(call backend.Call) *backend.Failure {
		scopes, failure := call.StoredProps(ctx)
		if failure != nil {
			return failure
		}
		stored = make(map[Bucket]Props, len(scopes))
		for _, s := range scopes {
			stored[Bucket{Type: string(s.Type), Name: string(s.Bucket)}] = decodeProps(s.Props)
		}
		return nil
	})
	return stored, err
}

func decodeProps(encoded backend.Props) Props {
	props := make(Props, len(encoded))
	for name, text := range encoded {
		var value any
		_ = json.Unmarshal(text, &value) // a backend returns only valid JSON
		props[name] = value
	}
	return props
}
