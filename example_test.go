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

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
