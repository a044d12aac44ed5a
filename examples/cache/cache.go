package main

import (
	"context"
	"errors"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/client"
)

// A cache holds a whole bucket in memory, and the bucket's feed keeps it right. Writers need not know of it.
type cache struct {
	store  *client.Client
	bucket client.Bucket
	// maxLag is how far behind the store an answer from memory may be.
	maxLag time.Duration

	mu     sync.RWMutex
	values map[string][]client.Value
	// asOf says that values has every change that was acknowledged before it.
	asOf time.Time
}

// get returns a key's values, of which there may be none. While the cache is filling or cut off, it asks the store.
func (c *cache) get(ctx context.Context, key string) (_ []client.Value, fromMemory bool, _ error) {
	c.mu.RLock()
	values, asOf := c.values[key], c.asOf
	c.mu.RUnlock()
	if time.Since(asOf) <= c.maxLag {
		// No event tells of an expiry.
		expired := func(v client.Value) bool { return !v.Expires.IsZero() && !time.Now().Before(v.Expires) }
		return slices.DeleteFunc(slices.Clone(values), expired), true, nil
	}
	found, err := c.store.Get(ctx, c.bucket.Key(key))
	if errors.Is(err, client.ErrNotFound) {
		err = nil
	}
	return found.Values, false, err
}

// follow keeps the cache right until ctx ends, or the feed is refused.
func (c *cache) follow(ctx context.Context) error {
	for {
		// After ErrGone nobody can say which keys were deleted, so the cache starts empty again.
		if err := c.fill(ctx); !errors.Is(err, client.ErrGone) {
			return err
		}
	}
}

// fill begins with every key that exists, and goes on with each change.
func (c *cache) fill(ctx context.Context) error {
	c.mu.Lock()
	c.values, c.asOf = map[string][]client.Value{}, time.Time{}
	c.mu.Unlock()
	// The heartbeat keeps AsOf fresh while nothing changes.
	for changes, err := range c.store.Watch(ctx, c.bucket, client.WatchOptions{Heartbeat: c.maxLag / 2}) {
		switch {
		case errors.Is(err, client.ErrStalled):
			log.Print(err) // the watch keeps trying
		case err != nil:
			return err
		default:
			c.apply(changes)
		}
	}
	return nil
}

func (c *cache) apply(changes client.Changes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range changes.Events {
		if event.Deleted() {
			delete(c.values, event.Key.Name)
		} else {
			c.values[event.Key.Name] = event.Values
		}
	}
	c.asOf = changes.AsOf
}
