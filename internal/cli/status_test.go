package cli

import (
	"testing"

	"github.com/kvd/kvd/internal/admin"
)

func TestTheStatusShowsEveryMemberAndEachAdviceOnce(t *testing.T) {
	got := describeStatus(admin.Status{
		Service: admin.Service{Text: "All is served"}, Node: "a", Cluster: "c1", Epoch: 4, Settled: true, Replicas: 3, Partitions: 8,
		Members: []admin.Member{
			{Name: "b", State: "active", Partitions: 8, Weight: 1, Peer: "b:1"},
			{Name: "a", State: "active", Alive: true, Partitions: 8, Weight: 1, Peer: "a:1", Report: &admin.Report{
				Version: "v1.2.3", UptimeSeconds: 90, DiskFreeBytes: 5 << 30, Keys: 12000, Bytes: 3 << 20,
				PerSecond: admin.Rates{Reads: 1000, Writes: 200.4, Queries: 3, Failures: 0.1}, P50Seconds: 0.000431, P99Seconds: 0.1204,
			}},
		},
		Warnings: []admin.Warning{
			{Code: "x", Text: "One.", Advice: "Mend it."}, {Code: "y", Text: "Two.", Advice: "Wait."}, {Code: "x", Text: "Three.", Advice: "Mend it."},
		},
	})
	const want = `All is served.
Cluster c1, epoch 4: settled, 3 replicas, 8 partitions

NAME  STATE   ALIVE  PARTITIONS  WEIGHT  ZONE  PEER
a     active  yes    8           1       -     a:1
b     active  DOWN   8           1       -     b:1

NAME  KEYS    SIZE     DISK FREE  REQUESTS/S  FAILED/S  P50      P99     UPTIME  VERSION
a     12,000  3.0 MiB  5.0 GiB    1,203       0.1       0.43 ms  120 ms  1m30s   v1.2.3
b     -       -        -          -           -         -        -       -       -

a holds 0 keys (0 B), 0 tombstones, 0 receipts and 0 hints.

Warning: One. (x)
Warning: Three. (x)
What to do: Mend it.

Warning: Two. (y)
What to do: Wait.
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
