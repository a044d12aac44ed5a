package kvd_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
)

// Two nodes form a cluster: what is written through one is read through the other.
func ExampleStart() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "kvd")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	a, err := kvd.Start(ctx, kvd.Config{DataDir: filepath.Join(dir, "a")})
	check(err)
	defer func() { check(a.Close()) }()
	b, err := kvd.Start(ctx, kvd.Config{DataDir: filepath.Join(dir, "b"), Join: []string{a.PeerAddr()}})
	check(err)
	defer func() { check(b.Close()) }()

	const path = "/buckets/greetings/keys/en"
	stored, err := http.Post(a.URL()+path, "text/plain", strings.NewReader("hello"))
	check(err)
	check(stored.Body.Close())

	found, err := http.Get(b.URL() + path)
	check(err)
	defer func() { check(found.Body.Close()) }()
	value, err := io.ReadAll(found.Body)
	check(err)
	fmt.Println(stored.StatusCode, found.StatusCode, string(value))
	// Output: 204 200 hello
}

// A program reads and writes through its own node, without HTTP.
func ExampleNode_Client() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "kvd")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	node, err := kvd.Start(ctx, kvd.Config{DataDir: dir})
	check(err)
	defer func() { check(node.Close()) }()

	c, key := node.Client(), client.Bucket{Name: "greetings"}.Key("en")
	check(c.Put(ctx, key, client.Value{Data: []byte("hello")}))
	found, err := c.Get(ctx, key)
	check(err)
	fmt.Println(string(found.Values[0].Data))
	// Output: hello
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
