package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/kvdtest"
)

func TestTheFeedKeepsTheCacheRight(t *testing.T) {
	cluster := kvdtest.New(t, 3, kvdtest.WithConfig(func(_ int, cfg *kvd.Config) { cfg.Partitions = 4 }))
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := client.New(client.Config{URLs: cluster.URLs()})
	must(err)
	defer store.Close()
	prices := client.Bucket{Name: "prices"}
	c := &cache{store: store, bucket: prices, maxLag: 2 * time.Second}
	put := func(key, value string, ttl time.Duration) {
		t.Helper()
		must(store.Put(t.Context(), prices.Key(key), client.Value{Data: []byte(value), TTL: ttl}))
	}
	await := func(key, want string) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
			var got strings.Builder
			must(lookUp(t.Context(), c, strings.NewReader(key), &got))
			if got.String() == want+"\n" {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("%s is %s, want %s", key, &got, want)
			}
		}
	}

	put("tea", "2", 0)
	put("jam", "3", 0)
	await("tea", `["2"] from the store`)
	must(store.SetProps(t.Context(), prices, client.Props{"changes": true}))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- c.follow(ctx) }()
	defer func() {
		stop()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the cache stopped following: %v", err)
		}
	}()
	await("tea", `["2"] from memory`)
	await("jam", `["3"] from memory`)

	put("offer", "1", time.Second)
	for node, price := range []string{"4", "5", "6"} { // one of them is the node that the cache follows
		cluster.Crash(node)
		put("tea", price, 0)
		await("tea", `["`+price+`"] from memory`)
		cluster.Restart(node)
	}
	must(store.Delete(t.Context(), prices.Key("jam")))
	await("jam", `[] from memory`)
	await("offer", `[] from memory`)
}
