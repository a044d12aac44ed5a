package secure

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/test/internal/rig"
)

func TestCountsAndTopNameOnlyWhatATokenMayRead(t *testing.T) {
	t.Parallel()
	c := newCluster(t, rig.Config{Nodes: 1}, nil)
	reader := c.createToken(0, "reader", `{"right":"read","type":"default","bucket":"first"},{"right":"read","type":"default","bucket":"the-last"}`)
	c.do(0, c.admin, "PUT /types/hidden/props", `{"props":{}}`).is(204)
	for _, path := range []string{"/buckets/hidden/keys/k", "/buckets/hidden/keys/k", "/types/hidden/buckets/first/keys/k"} {
		c.do(0, c.admin, "PUT "+path+"?timeout=60000", storedValue+storedValue).is(204)
	}
	for _, path := range []string{"/buckets/first/keys/k", "/buckets/the-last/keys/k"} {
		c.do(0, c.admin, "PUT "+path+"?timeout=60000", storedValue).is(204)
	}
	c.do(0, c.admin, "GET /buckets/hidden/keys?keys=true&timeout=60000", "").is(200)

	for _, line := range []string{"GET /admin/buckets", "GET /admin/buckets?largest=5", "GET /admin/top?max_results=50"} {
		c.do(0, c.admin, line, "").is(200).mentions("hidden")
		if r := c.do(0, reader, line, "").is(200); strings.Contains(r.body, "hidden") || !strings.Contains(r.body, "the-last") {
			t.Errorf("%s: %s", line, r.body)
		}
	}
	// What is left out takes no place in a list, no part in a total, and is not where a page ends.
	c.do(0, reader, "GET /admin/top?max_results=1", "").is(200).mentions(`"largest":[{"type":"default","bucket":"first"`)
	c.do(0, reader, "GET /admin/buckets?largest=1", "").is(200).mentions(`"total":{"buckets":2,"keys":2,`)
	var page api.BucketCounts
	check(t, json.Unmarshal([]byte(c.do(0, reader, "GET /admin/buckets?max_results=1", "").is(200).body), &page))
	if next, _ := base64.RawURLEncoding.DecodeString(page.Continuation); !strings.HasSuffix(string(next), "the-last") {
		t.Errorf("the next page starts at %q", next)
	}
	for _, query := range []string{"bucket=hidden", "bucket=absent", "type=hidden", "type=absent"} {
		c.do(0, reader, "GET /admin/buckets?"+query, "").is(403)
	}
}
