package cli

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/load"
)

func TestBenchRefusesBadValues(t *testing.T) {
	for flags, cause := range map[string]string{
		"--clients 0":                   "--clients must be from 1",
		"--clients 1000000":             "--clients must be from 1",
		"--keys 0":                      "--keys must be at least 1",
		"--value-size big":              "such as 4096",
		"--value-size 2GiB":             "at most 1GiB",
		"--reads 101":                   "from 0 to 100",
		"--reads 0.9":                   "--reads",
		"--batch 1001":                  "from 1 to 1000",
		"--batch 100 --value-size 1MiB": "at most 16MiB",
		"--rate -1":                     "--rate must be",
		"--rate NaN":                    "in decimal digits",
		"--duration 0":                  "must be positive",
		"--duration 5":                  "not a duration",
		"--url 127.0.0.1:0,":            "not a node's URL",
		"users":                         "unexpected argument",
	} {
		start(t, small, append([]string{"bench"}, strings.Fields(flags)...)...).exits(exitUsage, cause)
	}
}

func TestBenchLoadsItsOwnBucket(t *testing.T) {
	t.Parallel()
	a := serveNew(t, "a", "--max-value-bytes", "1KiB")
	b := a.join("b")
	bench := func(flags string) *command {
		return a.kvd(strings.Fields("bench --keys 150 --clients 4 --value-size 100 --duration 200ms --url " + a.url + "," + b.url + " " + flags)...)
	}
	result := func(flags string) (r benchResult) {
		must(t, json.Unmarshal([]byte(bench(flags+" --json").exits(exitDone).stdout.String()), &r))
		return r
	}
	if r := result("--reads 100 --zipf"); r.Bucket != benchBucket || r.Gets.Requests == 0 || r.Gets.P50 <= 0 || r.Puts.Requests != 0 {
		t.Errorf("only gets gave %+v", r)
	}
	if r := result("--reads 0 --batch 3 --rate 50"); r.Puts.Requests+r.Unsent != 10 || r.Gets.Requests != 0 {
		t.Errorf("puts at a fixed rate gave %+v", r)
	}
	bench("").exits(exitDone, "150 keys of 100 B to the bucket kvd-bench", "4 clients against 2 nodes", "P99.9")
	a.kvd("buckets").prints(benchBucket + "\n")
	if keys := strings.Count(a.kvd("keys", benchBucket).exits(exitDone).stdout.String(), "\n"); keys != 150 {
		t.Errorf("the bucket has %d keys", keys)
	}
	if value := request(t, http.MethodGet, a.url+"/buckets/kvd-bench/keys/key-149", "", http.StatusOK); len(value) != 100 {
		t.Errorf("a value has %d bytes", len(value))
	}

	bench("--value-size 2KiB --url "+a.url).exits(exitFailed, "cannot write the keys", "the limit is 1024")
	bench("--url 127.0.0.1:0,127.0.0.1:0").exits(exitFailed, "127.0.0.1:0", "is a node running there")

	long := bench("--duration 1h --rate 100")
	long.says("Running")
	long.signal()
	long.exits(exitFailed, "P99.9", "interrupted")
}

func TestBenchOnASecuredNode(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start(t, nil, "init", dir, "a.test").exits(exitDone)
	node := serveNew(t, "a", "--credentials", filepath.Join(dir, "node"))
	kvd := func(token string, args ...string) *command {
		return start(t, []string{"KVD_URL=" + node.url, "KVD_CA=" + filepath.Join(dir, "ca.crt"), "KVD_TOKEN=" + token}, args...)
	}
	secret := readText(t, filepath.Join(dir, "admin.token"))
	create := func(right string) string {
		return strings.TrimSpace(kvd(secret, "token", "create", right, "--"+right, benchBucket).exits(exitDone).stdout.String())
	}
	reader, writer := create("read"), create("write")
	brief := []string{"bench", "--keys", "5", "--clients", "2", "--duration", "50ms"}
	kvd(writer, brief...).exits(exitDone)
	kvd("", append(brief, "--url", strings.Replace(node.url, "//", "//:"+writer+"@", 1))...).exits(exitDone)
	kvd(reader, brief...).exits(exitFailed, "lacks the right to write")
	kvd("", brief...).exits(exitFailed, "no token was given")
}

func TestBenchFailsIfARequestDoes(t *testing.T) {
	t.Parallel()
	node := serveNew(t, "a")
	c := node.kvd("bench", "--keys", "1", "--clients", "1", "--reads", "100", "--duration", "1h")
	c.says("Running")
	node.kvd("delete", benchBucket, "key-0").exits(exitDone)
	node.await("get that misses", func(admin.Status) bool {
		return strings.Contains(request(t, http.MethodGet, node.url+"/metrics", "", http.StatusOK), `{code="404"}`)
	})
	c.signal()
	c.exits(exitFailed, "P99.9", "failed, such as: 404 Not Found")
}

func TestDescribeLoad(t *testing.T) {
	got := describeLoad(load.Report{Unsent: 1200, Puts: load.Figures{
		Requests: 12345, Failed: 2, KeysPerSecond: 1234.31, P50: 0.5, P90: 1, P99: 2.125, P999: 30, Max: 400,
	}})
	want := `OP   REQUESTS  FAILED  KEYS/S   P50     P90     P99     P99.9    MAX
put  12,345    2       1,234.3  0.50ms  1.00ms  2.12ms  30.00ms  400.00ms

The rate fell short by 1,200 requests, for which no client was free in time.
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
