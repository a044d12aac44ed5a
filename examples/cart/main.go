// Command cart is a shopping cart that stays right through a network partition.
//
//	kvd dev &
//	go run ./examples/cart prepare
//	go run ./examples/cart add ada milk
//	go run ./examples/cart remove ada milk
//	go run ./examples/cart show ada
//
// cart.go has the idea, and cart_test.go splits a cluster under it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/kvd/kvd/client"
)

func main() {
	urls := flag.String("url", "http://127.0.0.1:8098", "the `URL[,URL]` of one or more nodes")
	flag.Parse()
	if err := run(context.Background(), strings.Split(*urls, ","), flag.Args(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, urls, args []string, out io.Writer) error {
	c, err := client.New(client.Config{URLs: urls})
	if err != nil {
		return err
	}
	defer c.Close()
	switch s := newShop(c); {
	case len(args) == 1 && args[0] == "prepare":
		return prepare(ctx, c)
	case len(args) == 3 && args[0] == "add":
		return s.add(ctx, args[1], args[2], 1)
	case len(args) == 3 && args[0] == "remove":
		return s.remove(ctx, args[1], args[2])
	case len(args) == 2 && args[0] == "show":
		counts, err := s.items(ctx, args[1])
		for _, item := range slices.Sorted(maps.Keys(counts)) {
			_, _ = fmt.Fprintf(out, "%d %q\n", counts[item], item)
		}
		return err
	}
	return errors.New("usage: cart [-url URL] prepare | add CUSTOMER ITEM | remove CUSTOMER ITEM | show CUSTOMER")
}
