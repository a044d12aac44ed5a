package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/kvd/kvd/client"
)

// Both buckets have the default properties, so nothing needs to be set up.
var (
	users = client.Bucket{Name: "users"}
	stock = client.Bucket{Name: "stock"}
)

var (
	errNameTaken = errors.New("that name is taken")
	errSoldOut   = errors.New("too few tickets are left")
)

// An office keeps no state of its own. Any number of them may run, against any nodes.
type office struct{ store *client.Client }

// signUp gives a name to the first who asks for it.
func (o office) signUp(ctx context.Context, name, email string) error {
	_, err := o.store.Create(ctx, users.Key(name), client.Value{Data: []byte(email), ContentType: "text/plain"})
	if errors.Is(err, client.ErrConflict) {
		return errNameTaken
	}
	return err
}

// buy sells tickets to a user who has signed up, and returns how many are left.
func (o office) buy(ctx context.Context, name, event string, count int64) (int64, error) {
	if _, err := o.store.Get(ctx, users.Key(name)); err != nil {
		return 0, fmt.Errorf("no ticket was sold: %w", err)
	}
	return o.changeStock(ctx, event, -count)
}

// changeStock adds to an event's tickets, or takes from them, and returns how many are left.
//
// Update stores the function's result only if the key is still as the function saw it, and
// otherwise calls it again. So the test for zero always holds for the count that is replaced.
func (o office) changeStock(ctx context.Context, event string, by int64) (left int64, err error) {
	err = o.store.Update(ctx, stock.Key(event), func(values []client.Value) (client.Value, error) {
		left = by
		if len(values) > 0 {
			before, err := strconv.ParseInt(string(values[0].Data), 10, 64)
			if err != nil {
				return client.Value{}, fmt.Errorf("the stock of %q is not a number: %w", event, err)
			}
			left += before
		}
		if left < 0 {
			return client.Value{}, errSoldOut
		}
		return client.Value{Data: strconv.AppendInt(nil, left, 10), ContentType: "text/plain"}, nil
	})
	return left, err
}
