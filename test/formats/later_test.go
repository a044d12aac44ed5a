package formats

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/internal/cli/backup"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/service/auth"
)

// writeEarlyUpdates leaves each data type with a snapshot, and with the receipts of what that has folded.
func writeEarlyUpdates(t *testing.T, url string, n *notes) {
	ctx, c := t.Context(), connect(t, url, "")
	operator, err := remote.At(url, failover.Access{})
	must(t, err)
	defer operator.Close()
	setLaterProps(t, c)
	must(t, c.Add(ctx, later.Key("spelled"), spelled))
	must(t, c.Apply(ctx, dense, client.HLLChange{Add: denseMembers}))
	sendEarlyUpdates(t, c)
	n.Seen = map[string]string{}
	for _, h := range histories {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			found, err := operator.Inspect(ctx, cmp.Or(h.key.Bucket.Type, auth.DefaultType), h.key.Bucket.Name, h.key.Name)
			must(t, err)
			if len(found.Copies[0].Siblings) < earlyUpdates {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("%s was not folded", h.key)
			}
		}
		if h.removal != nil {
			n.Seen[h.key.Bucket.Type] = fetch(t, c, h.key).Context
		}
	}
}

func setLaterProps(t *testing.T, c *client.Client) {
	for scope, set := range laterProps() {
		must(t, c.SetProps(t.Context(), scope, set))
	}
}

func sendEarlyUpdates(t *testing.T, c *client.Client) {
	for _, h := range histories {
		for i := range earlyUpdates {
			must(t, c.Batch(t.Context(), []client.Op{{Verb: client.OpApply, Key: h.key, Change: h.early, IdempotencyKey: fmt.Sprint("early-", i)}})[0].Err)
		}
	}
}

func writeLateUpdates(t *testing.T, c *client.Client) {
	for _, h := range histories {
		must(t, c.Batch(t.Context(), []client.Op{{Verb: client.OpApply, Key: h.key, Change: h.late, TTL: lateTTL, IdempotencyKey: "late"}})[0].Err)
	}
}

func fetch(t *testing.T, c *client.Client, key client.Key) client.Data {
	t.Helper()
	data, err := c.Fetch(t.Context(), key)
	must(t, err)
	return data
}

// valueOf leaves out all but the type and the value.
func valueOf(d client.Data) client.Data {
	d.Key, d.Context, d.Expires = client.Key{}, "", time.Time{}
	return d
}

// checkLaterValues checks all that a directory, a backup and the exports hold.
func checkLaterValues(t *testing.T, c *client.Client) {
	for _, h := range histories {
		got := fetch(t, c, h.key)
		wantEqual(t, h.key.String(), valueOf(got), h.want)
		if got.Expires.Year() < 2116 {
			t.Errorf("%s expires at %v", h.key, got.Expires)
		}
	}

	// The same members must hash as they did, or they would count again.
	estimate := fetch(t, c, dense).Estimate
	must(t, c.Apply(t.Context(), dense, client.HLLChange{Add: denseMembers}))
	if again := fetch(t, c, dense).Estimate; again != estimate || estimate < 800 || estimate > 1200 {
		t.Errorf("%d members count as %d, and as %d once they are added again", len(denseMembers), estimate, again)
	}

	found, err := c.Get(t.Context(), later.Key("spelled"))
	must(t, err)
	found.Values[0].Modified = time.Time{}
	wantEqual(t, "the exact value", found.Values, []client.Value{spelled})
}

// checkOldUpdates checks what only a directory holds: receipts, and the versions that a context covers.
func checkOldUpdates(t *testing.T, c *client.Client, n notes) {
	sendEarlyUpdates(t, c)
	writeLateUpdates(t, c)
	checkLaterValues(t, c)
	for _, h := range histories {
		if h.removal != nil {
			must(t, c.ApplyTo(t.Context(), client.Data{Key: h.key, Context: n.Seen[h.key.Bucket.Type]}, h.removal))
			wantEqual(t, h.key.String()+" after a removal with the old context", valueOf(fetch(t, c, h.key)), h.rest)
		}
	}
}

func checkExports(t *testing.T, fixture string) {
	running, admin := start(t, t.TempDir())
	c := connect(t, running.URL(), admin)
	setLaterProps(t, c)
	for _, b := range laterBuckets() {
		file, err := os.Open(filepath.Join(fixture, exportFile(b)))
		must(t, err)
		must(t, backup.New(c, strict{t}).Import(t.Context(), b, file, backup.Limits{MaxValueBytes: 1 << 20, MaxSiblings: 1}))
		must(t, file.Close())
	}
	checkLaterValues(t, c)
}
