package cli

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi/api"
)

func TestBucketsAndTop(t *testing.T) {
	t.Parallel()
	s := serveNew(t, "a")
	s.kvd("buckets", "--long").prints("No bucket holds anything.\n")
	s.kvd("top").exits(exitDone, "no request to show")

	// Each value has 16 bytes more, for its type.
	store := func(path string, size int) {
		request(t, http.MethodPut, s.url+path+"?timeout=60000", strings.Repeat("1", size), http.StatusNoContent)
	}
	request(t, http.MethodPut, s.url+"/types/t/props", `{"props":{}}`, http.StatusNoContent)
	store("/buckets/small/keys/k", 3)
	store("/buckets/%1B[2J%FF/keys/%1B]0;x%07%0A", 77)
	store("/types/t/buckets/big/keys/k", 5000)
	store("/types/t/buckets/big/keys/l", 1)
	store("/buckets/gone/keys/k", 1)
	s.kvd("delete", "gone", "k").exits(exitDone)
	for range 3 {
		s.kvd("get", "small", "k").prints("111")
	}

	s.kvd("buckets").prints("\\x1b[2J\\xff\nsmall\n")
	s.kvd("buckets", "--order", "desc", "--limit", "1").prints("small\n")
	s.kvd("buckets", "--order", "desc", "--long").exits(exitUsage, "only names")
	s.kvd("buckets", "--long").prints(`BUCKET       KEYS  BYTES    EXPIRING  TOMBSTONES
t/big        2     4.9 KiB  0         0
\x1b[2J\xff  1     100 B    0         0
small        1     20 B     0         0
gone         0     1 B      0         1
In all: 4 buckets, 4 keys, 5.0 KiB. The cluster keeps 1 copy of that.
`)
	const lines = `{"bucket":{"base64":"G1sySv8="},"type":"default","keys":1,"bytes":100,"expiring":0,"tombstones":0}
{"bucket":"small","type":"default","keys":1,"bytes":20,"expiring":0,"tombstones":0}
`
	const big = `{"bucket":"big","type":"t","keys":2,"bytes":5035,"expiring":0,"tombstones":0}` + "\n"
	s.kvd("buckets", "--json").prints(lines)
	s.kvd("buckets", "--json", "--type", "t", "--url", "127.0.0.1:0,"+s.url).prints(big)
	s.kvd("buckets", "--json", "--all").prints(`{"bucket":"gone","type":"default","keys":0,"bytes":1,"expiring":0,"tombstones":1}` + "\n" + lines + big)
	s.kvd("buckets", "--long", "--type", "typo").exits(exitFailed, "no bucket type")
	s.kvd("buckets", "--json", "--type", "typo").exits(exitFailed, "no bucket type")
	s.kvd("buckets", "--all", "--type", "t").exits(exitUsage, "leave out --type")

	// What has expired is still counted, and yet is no bucket that holds a value.
	request(t, http.MethodPut, s.url+"/buckets/old/props", `{"props":{"ttl":1}}`, http.StatusNoContent)
	store("/buckets/old/keys/k", 1)
	for deadline := time.Now().Add(patience); s.kvd("buckets", "--json").exits(exitDone).stdout.String() != lines; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a bucket whose only value has expired is still listed")
		}
	}
	s.kvd("buckets", "--json", "--all").exits(exitDone, `{"bucket":"old","type":"default","keys":1,"bytes":18,"expiring":1,`)

	// These are repeated, so that they are recent however slowly the test has run.
	store("/buckets/%1B[2J%FF/keys/%1B]0;x%07%0A", 77)
	store("/types/t/buckets/big/keys/k", 5000)
	top := s.kvd("top", "-n", "50").exits(exitDone, "BUSIEST", "4.9 KiB  t/big", `\x1b[2J\xff  \x1b]0;x\a\n`, "SLOWEST")
	if strings.ContainsAny(top.stdout.String(), "\x1b\a") {
		t.Errorf("a name reaches the terminal as it is: %q", &top.stdout)
	}
	s.kvd("top", "-n", "1", "--json").exits(exitDone, `"bytes": 5016`)
	s.kvd("top", "-n", "51").exits(exitUsage, "from 1 to 50")
}

func TestBucketsFailsIfAPartitionCannotBeCounted(t *testing.T) {
	t.Parallel()
	a := serveNew(t, "a", "--replicas", "1")
	a.join("b").stop()
	a.kvd("buckets", "--long").exits(exitFailed, "leave out 4 of 8 partitions")
	a.kvd("buckets", "--json", "--retry-for", "1ms").exits(exitFailed)
	a.kvd("top").exits(exitDone, "requests to b, which did not answer")
}

func TestTopIsThreeTables(t *testing.T) {
	key, at := api.TopKey{Type: "default", Bucket: "b", Key: "k"}, time.Date(2027, 1, 2, 12, 0, 7, 0, time.Local)
	got := describeTop(api.Top{
		Seconds: 72.4, Busiest: []api.BusyKey{{TopKey: key, Reads: 180000, Writes: 72, PerSecond: 2487.2}},
		Largest: []api.LargeKey{{TopKey: key, Bytes: 5 << 20}},
		Slowest: []api.SlowRequest{
			{TopKey: key, Operation: "put", Milliseconds: 5000.2, At: at, Node: "n1", Failed: true},
			{TopKey: api.TopKey{Type: "t"}, Operation: "query", Milliseconds: 0.456, At: at, Node: "n2"},
		},
	})
	const want = `In the last 72 s:

BUSIEST  READS    WRITES  BUCKET  KEY
2,487/s  180,000  72      b       k

LARGEST  BUCKET  KEY
5.0 MiB  b       k

SLOWEST   OPERATION     NODE  BEGAN     BUCKET  KEY
5,000 ms  put (failed)  n1    12:00:07  b       k
0.46 ms   query         n2    12:00:07  t/*
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
