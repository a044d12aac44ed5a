package kvdtest_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/kvdtest"
)

// The store takes writes with one node down.
func TestExample(t *testing.T) {
	cluster := kvdtest.New(t, 3)
	cluster.Crash(2)

	resp, err := http.Post(cluster.URL(0)+"/buckets/carts/keys/ada", "text/plain", strings.NewReader("milk"))
	if err != nil {
		t.Fatal(err)
	}
	if err := resp.Body.Close(); err != nil || resp.StatusCode != http.StatusNoContent {
		t.Fatalf("the write got %s, %v", resp.Status, err)
	}
}

// A frozen node fails no request, and has the latest value once it has thawed.
func TestExampleFreeze(t *testing.T) {
	cluster := kvdtest.New(t, 3)
	key := client.Bucket{Name: "carts"}.Key("ada")

	cluster.Freeze(2)
	if err := cluster.Client(0).Put(t.Context(), key, client.Value{Data: []byte("milk")}); err != nil {
		t.Fatal(err)
	}
	cluster.Thaw(2)

	found, err := cluster.Client(2).Get(t.Context(), key)
	if err != nil || string(found.Values[0].Data) != "milk" {
		t.Fatalf("the read got %v, %v", found.Values, err)
	}
}

// A session expires after a day, for which the test does not wait.
func TestExampleAdvance(t *testing.T) {
	cluster := kvdtest.New(t, 3)
	c, key := cluster.Client(0), client.Bucket{Name: "sessions"}.Key("7f3a")
	if err := c.Put(t.Context(), key, client.Value{Data: []byte("ada"), TTL: 24 * time.Hour}); err != nil {
		t.Fatal(err)
	}

	cluster.Advance(23 * time.Hour)
	if _, err := c.Get(t.Context(), key); err != nil {
		t.Fatalf("an hour early: %v", err)
	}
	cluster.Advance(time.Hour)
	if _, err := c.Get(t.Context(), key); !errors.Is(err, client.ErrNotFound) {
		t.Fatalf("after a day: %v", err)
	}
}
