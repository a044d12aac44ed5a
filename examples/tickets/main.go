// Command tickets signs users up under unique names, and never sells more tickets than there are.
//
//	kvd dev &
//	go run ./examples/tickets signup ada ada@example.com
//	go run ./examples/tickets stock concert 10
//	go run ./examples/tickets buy ada concert 2
//
// office.go has the idea, and office_test.go has customers race through three nodes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/kvd/kvd/client"
)

var errUsage = errors.New("usage: tickets [-url URL] signup NAME EMAIL | stock EVENT COUNT | buy NAME EVENT COUNT")

func main() {
	urls := flag.String("url", "http://127.0.0.1:8098", "the `URL[,URL]` of one or more nodes")
	flag.Parse()
	if err := run(context.Background(), strings.Split(*urls, ","), flag.Args(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, urls, args []string, out io.Writer) error {
	if len(args) < 3 {
		return errUsage
	}
	c, err := client.New(client.Config{URLs: urls})
	if err != nil {
		return err
	}
	defer c.Close()
	o := office{c}
	if len(args) == 3 && args[0] == "signup" {
		return o.signUp(ctx, args[1], args[2])
	}
	count, err := strconv.ParseInt(args[len(args)-1], 10, 32)
	var left int64
	switch {
	case err != nil || count < 1:
		return errUsage
	case len(args) == 3 && args[0] == "stock":
		left, err = o.changeStock(ctx, args[1], count)
	case len(args) == 4 && args[0] == "buy":
		left, err = o.buy(ctx, args[1], args[2], count)
	default:
		return errUsage
	}
	if err == nil {
		_, err = fmt.Fprintln(out, left, "left")
	}
	return err
}
