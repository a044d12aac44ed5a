package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
)

// tryOut returns a client of a node that runs inside this program.
func tryOut() (c *client.Client, stop func()) {
	dir, err := os.MkdirTemp("", "kvd-example")
	check(err)
	node, err := kvd.Start(context.Background(), kvd.Config{DataDir: dir, Partitions: 4, LowMemory: true, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	c, err = client.New(client.Config{URLs: []string{node.URL()}})
	check(err)
	return c, func() {
		c.Close()
		check(errors.Join(node.Close(), os.RemoveAll(dir)))
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	c, stop := tryOut()
	defer stop()
	ctx, key := context.Background(), client.Bucket{Name: "demo"}.Key("greeting")

	check(c.Put(ctx, key, client.Value{Data: []byte("hello"), ContentType: "text/plain"}))
	found, err := c.Get(ctx, key)
	check(err)
	fmt.Printf("%s\n", found.Values[0].Data)

	check(c.Delete(ctx, key))
	_, err = c.Get(ctx, key)
	fmt.Println(errors.Is(err, client.ErrNotFound))
	// Output:
	// hello
	// true
}

func ExampleClient_Update() {
	c, stop := tryOut()
	defer stop()
	ctx, tags := context.Background(), client.Bucket{Name: "tags"}
	check(c.SetProps(ctx, tags, client.Props{"allow_mult": true}))

	// Two writers that did not see each other leave two siblings.
	check(c.Add(ctx, tags.Key("photo"), client.Value{Data: []byte("cat")}))
	check(c.Add(ctx, tags.Key("photo"), client.Value{Data: []byte("sofa")}))

	check(c.Update(ctx, tags.Key("photo"), func(siblings []client.Value) (client.Value, error) {
		words := []string{"asleep"}
		for _, s := range siblings {
			words = append(words, strings.Fields(string(s.Data))...)
		}
		slices.Sort(words)
		return client.Value{Data: []byte(strings.Join(slices.Compact(words), " "))}, nil
	}))

	found, err := c.Get(ctx, tags.Key("photo"))
	check(err)
	fmt.Printf("%d value: %s\n", len(found.Values), found.Values[0].Data)
	// Output: 1 value: asleep cat sofa
}

func ExampleClient_Create() {
	c, stop := tryOut()
	defer stop()
	ctx, key := context.Background(), client.Bucket{Name: "leases"}.Key("backup")

	lease, err := c.Create(ctx, key, client.Value{Data: []byte("ada"), TTL: time.Minute})
	check(err)
	_, err = c.Create(ctx, key, client.Value{Data: []byte("alan"), TTL: time.Minute})
	fmt.Println("taken:", errors.Is(err, client.ErrConflict))

	// The ETag of its last write lets the holder renew the lease, or end it.
	renewed, err := c.CompareAndSwap(ctx, key, lease.ETag, client.Value{Data: []byte("ada"), TTL: time.Minute})
	check(err)
	fmt.Println("the fence grows:", renewed.Fence > lease.Fence)
	_, err = c.CompareAndDelete(ctx, key, renewed.ETag)
	check(err)
	// Output:
	// taken: true
	// the fence grows: true
}

func ExampleClient_Query() {
	c, stop := tryOut()
	defer stop()
	ctx, people := context.Background(), client.Bucket{Name: "people"}

	var ops []client.Op
	for name, born := range map[string]string{"ada": "1815", "alan": "1912", "grace": "1906"} {
		ops = append(ops, client.Op{Verb: client.OpPut, Key: people.Key(name), Value: client.Value{Indexes: map[string][]string{"born_int": {born}}}})
	}
	for _, result := range c.Batch(ctx, ops) {
		check(result.Err)
	}

	for match, err := range c.Query(ctx, client.IndexQuery{Bucket: people, Index: "born_int", Low: "1900", High: "1999"}) {
		check(err)
		fmt.Println(match.Term, match.Key.Name)
	}
	// Output:
	// 1906 grace
	// 1912 alan
}
