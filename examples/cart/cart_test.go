package main

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/kvdtest"
)

func TestCartStaysRightThroughAPartition(t *testing.T) {
	ctx := t.Context()
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	want := func(s shop, counts map[string]int) {
		t.Helper()
		if got, err := s.items(ctx, "ada"); err != nil || !maps.Equal(got, counts) {
			t.Fatalf("the cart holds %v (%v), want %v", got, err, counts)
		}
	}
	cluster := kvdtest.New(t, 3, kvdtest.WithConfig(func(_ int, cfg *kvd.Config) { cfg.Partitions = 4 }))
	through := func(node int) *client.Client {
		c, err := client.New(client.Config{URLs: []string{cluster.URL(node)}})
		must(err)
		t.Cleanup(c.Close)
		return c
	}
	phone, laptop := newShop(through(0)), newShop(through(1))
	everywhere := shop{through(2).With(client.Options{R: client.All, W: client.All})}

	must(prepare(ctx, everywhere.store))
	must(everywhere.add(ctx, "ada", "milk", 1), everywhere.add(ctx, "ada", "eggs", 6), everywhere.add(ctx, "ada", "tea", 1))

	cluster.Partition(0)
	must(phone.remove(ctx, "ada", "milk"), phone.remove(ctx, "ada", "eggs"), phone.add(ctx, "ada", "tea", 1))
	must(laptop.add(ctx, "ada", "eggs", 12), laptop.add(ctx, "ada", "bread", 1), laptop.add(ctx, "ada", "tea", 1))
	want(phone, map[string]int{"tea": 2})
	// Only one of the other two nodes need have each of the laptop's writes yet, so ask both.
	want(shop{laptop.store.With(client.Options{R: client.Majority})}, map[string]int{"milk": 1, "eggs": 18, "bread": 1, "tea": 2})

	// The milk stays removed. Of the eggs, only those that the phone saw are gone. Both teas count.
	cluster.Heal()
	want(everywhere, map[string]int{"eggs": 12, "bread": 1, "tea": 3})

	must(everywhere.remove(ctx, "ada", "bread"))
	if found, err := everywhere.store.Get(ctx, carts.Key("ada")); err != nil || len(found.Values) != 1 {
		t.Fatalf("the next change left %d siblings (%v)", len(found.Values), err)
	}
	var shown strings.Builder
	must(run(ctx, cluster.URLs(), []string{"show", "ada"}, &shown))
	if shown.String() != "12 \"eggs\"\n3 \"tea\"\n" {
		t.Fatalf("cart show prints %q", &shown)
	}
}
