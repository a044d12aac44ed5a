package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/kvd/kvd/client"
)

var carts = client.Bucket{Name: "carts"}

// A cart is built so that any two versions can be merged. Each addition has an ID
// of its own, and a removal lists the additions that it saw. So a removed item
// does not come back with an older version, and one added meanwhile is not removed.
type cart struct {
	Added   map[string]addition `json:"added"`
	Removed map[string]bool     `json:"removed"`
}

type addition struct {
	Item  string `json:"item"`
	Count int    `json:"count"`
}

func merge(siblings []client.Value) (cart, error) {
	all := cart{Added: map[string]addition{}, Removed: map[string]bool{}}
	for _, s := range siblings {
		var version cart
		if err := json.Unmarshal(s.Data, &version); err != nil {
			return all, fmt.Errorf("the stored value is not a cart: %w", err)
		}
		maps.Copy(all.Added, version.Added)
		maps.Copy(all.Removed, version.Removed)
	}
	maps.DeleteFunc(all.Added, func(id string, _ addition) bool { return all.Removed[id] })
	return all, nil
}

// A shop keeps its customers' carts.
type shop struct{ store *client.Client }

// prepare has the bucket keep concurrent writes. It is needed once, and a majority of the nodes must be up.
func prepare(ctx context.Context, c *client.Client) error {
	return c.SetProps(ctx, carts, client.Props{"allow_mult": true})
}

// newShop returns a shop that stays open while it can reach a single copy. The
// price is that it may show, and remove from, a cart that is slightly behind.
func newShop(c *client.Client) shop {
	return shop{c.With(client.Options{R: client.One, W: client.One})}
}

func (s shop) add(ctx context.Context, customer, item string, count int) error {
	return s.change(ctx, customer, func(c cart) { c.Added[rand.Text()] = addition{item, count} })
}

func (s shop) remove(ctx context.Context, customer, item string) error {
	return s.change(ctx, customer, func(c cart) {
		for id, a := range c.Added {
			if a.Item == item {
				c.Removed[id] = true
				delete(c.Added, id)
			}
		}
	})
}

func (s shop) change(ctx context.Context, customer string, edit func(cart)) error {
	return s.store.Update(ctx, carts.Key(customer), func(siblings []client.Value) (client.Value, error) {
		c, err := merge(siblings)
		if err != nil {
			return client.Value{}, err
		}
		edit(c)
		data, err := json.Marshal(c)
		return client.Value{Data: data, ContentType: "application/json"}, err
	})
}

// items returns how many of each item a cart holds.
func (s shop) items(ctx context.Context, customer string) (map[string]int, error) {
	found, err := s.store.Get(ctx, carts.Key(customer))
	if err != nil && !errors.Is(err, client.ErrNotFound) {
		return nil, err
	}
	c, err := merge(found.Values)
	counts := map[string]int{}
	for _, a := range c.Added {
		counts[a.Item] += a.Count
	}
	return counts, err
}
