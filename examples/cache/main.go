// Command cache looks keys up in a copy of a bucket that it holds in memory, and that the change feed keeps right.
//
//	kvd dev &
//	kvd props prices --set changes=true
//	go run ./examples/cache prices    # type a key on each line; change it meanwhile with kvd put prices KEY VALUE
//
// cache.go has the idea, and cache_test.go changes the bucket while nodes crash.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/kvd/kvd/client"
)

func main() {
	urls := flag.String("url", "http://127.0.0.1:8098", "the `URL[,URL]` of one or more nodes")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: cache [-url URL] BUCKET")
	}
	store, err := client.New(client.Config{URLs: strings.Split(*urls, ",")})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	c := &cache{store: store, bucket: client.Bucket{Name: flag.Arg(0)}, maxLag: 10 * time.Second}
	go func() { log.Fatal(c.follow(ctx)) }()
	if err := lookUp(ctx, c, os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// lookUp prints the values of the key on each line, and where they came from.
func lookUp(ctx context.Context, c *cache, in io.Reader, out io.Writer) error {
	keys := bufio.NewScanner(in)
	for keys.Scan() {
		values, fromMemory, err := c.get(ctx, keys.Text())
		if err != nil {
			return err
		}
		var texts []string
		for _, v := range values {
			texts = append(texts, string(v.Data))
		}
		source := "the store"
		if fromMemory {
			source = "memory"
		}
		if _, err := fmt.Fprintf(out, "%q from %s\n", texts, source); err != nil {
			return err
		}
	}
	return keys.Err()
}
