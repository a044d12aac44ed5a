package kvdtest_test

import (
	"net/http"
	"strings"
	"testing"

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
