package usage

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

func send(t *testing.T, s *stage.Stage, via int, method, path, body string) string {
	t.Helper()
	r, err := s.Client(via).Do(t.Context(), method, path, body, workload.Options{Header: http.Header{"Content-Type": {mediaType}}})
	if err != nil || !r.OK() {
		t.Fatalf("%s %s through n%d: %v, %v", method, path, via, r, err)
	}
	return r.Body
}

func ask[T any](t *testing.T, s *stage.Stage, via int, path string) (answer T) {
	t.Helper()
	if err := json.Unmarshal([]byte(send(t, s, via, http.MethodGet, path, "")), &answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

const mediaType = "application/json"

// A ledger writes keys, and works out by itself what the buckets must hold.
type ledger struct {
	t *testing.T
	*stage.Stage
	// sizes has each bucket's keys, with -1 for one that has been deleted.
	sizes map[string]map[string]int
}

func withLedger(t *testing.T, cfg stage.Config, script func(*ledger)) {
	cfg.SweepInterval = time.Hour // so that tombstones stay
	stage.Run(t, cfg, func(t *testing.T, s *stage.Stage) {
		script(&ledger{t, s, map[string]map[string]int{"a": {}, "b": {}}})
	})
}

// write gives the keys with these numbers values of a size, or deletes them if that is -1.
func (l *ledger) write(bucket string, from, to, size int) {
	l.t.Helper()
	for i := from; i < to; i++ {
		key, method := fmt.Sprint("k", i), http.MethodPut
		if size < 0 {
			method = http.MethodDelete
		}
		send(l.t, l.Stage, l.Running()[0], method, "/buckets/"+bucket+"/keys/"+key, strings.Repeat("1", max(size, 0)))
		l.sizes[bucket][key] = size
	}
}

func (l *ledger) fill() {
	l.write("a", 0, 30, 10)
	l.write("b", 0, 10, 100)
	l.write("a", 0, 5, 70)
	l.write("a", 5, 8, -1)
}

func (l *ledger) want() (want []api.BucketCount) {
	for _, bucket := range []string{"a", "b"} {
		b := api.BucketCount{Type: "default", Bucket: api.Bytes(bucket)}
		for key, size := range l.sizes[bucket] {
			if b.Bytes += int64(len(key)); size < 0 {
				b.Tombstones++
			} else {
				b.Keys, b.Bytes = b.Keys+1, b.Bytes+int64(size+len(mediaType))
			}
		}
		if b.Bytes > 0 {
			want = append(want, b)
		}
	}
	return want
}

func (l *ledger) counts(via int) api.BucketCounts {
	l.t.Helper()
	return ask[api.BucketCounts](l.t, l.Stage, via, "/admin/buckets")
}

// balances demands the right counts through each running node, at once and without a doubt.
func (l *ledger) balances(when string) {
	l.t.Helper()
	for _, via := range l.Running() {
		if got := l.counts(via); !slices.Equal(got.Buckets, l.want()) || got.MissingPartitions+got.UnsurePartitions > 0 {
			l.t.Fatalf("%s, n%d counts %+v; want %+v", when, via, got, l.want())
		}
	}
}

func TestCountsHoldThroughCrashes(t *testing.T) {
	withLedger(t, stage.Config{Nodes: 4, Partitions: 8}, func(l *ledger) {
		l.fill()
		l.balances("at first")
		l.Pass(time.Second)
		l.Crash(3)
		l.write("b", 5, 20, 30)
		l.balances("with a node down")
		for i := range 3 {
			l.Crash(i)
		}
		for i := range 4 {
			l.Start(i)
		}
		l.Until("all are back", l.Healthy)
		l.balances("after a power cut")
		if l.Logged("found damaged") {
			l.t.Error("a node had to count anew")
		}
	})
}

func TestAnOwnerThatHasMissedWritesIsNotTheOneThatCounts(t *testing.T) {
	withLedger(t, stage.Config{Nodes: 3, Partitions: 6}, func(l *ledger) {
		l.fill()
		l.Pass(time.Second)
		l.Hold(stage.Exchanges())
		l.Hold(stage.Any[*wire.Store]().To(2))
		l.write("a", 5, 8, 5) // which leaves n2 with as many rows and more tombstones, as if it had seen more
		l.balances("with two owners that agree")

		l.write("a", 30, 90, 1) // which adds rows to every partition
		l.Crash(1)
		l.balances("with one owner against another")
	})
}

func TestCountsHoldWhileAndAfterPartitionsMove(t *testing.T) {
	withLedger(t, stage.Config{Nodes: 3, Partitions: 8}, func(l *ledger) {
		l.fill()
		pulls := l.Hold(stage.Any[*wire.Pull]().From(3))
		l.Start(l.NewMachine())
		l.Await("the joiner pulls", pulls)
		l.write("b", 10, 20, 7)
		l.balances("during a join")
		pulls.Release()
		l.WaitSettled()
		l.balances("after a join")
		l.Leave(0)
		l.balances("after a leave")
	})
}

func TestCountsSayWhatTheyLack(t *testing.T) {
	withLedger(t, stage.Config{Nodes: 2, Partitions: 8, Replicas: 1}, func(l *ledger) {
		l.fill()
		l.Crash(1)
		if got := l.counts(0); got.MissingPartitions != 4 || got.Partitions != 8 || got.Replicas != 1 || got.Total.Keys != l.Status(0).Keys {
			l.t.Fatalf("without the only owner of half: %+v", got)
		}
	})
	withLedger(t, stage.Config{Nodes: 3, Partitions: 8}, func(l *ledger) {
		l.fill()
		l.Pass(time.Second)
		l.Crash(1)
		l.Crash(2)
		if got := l.counts(0); got.MissingPartitions != 0 || got.UnsurePartitions != 8 || !slices.Equal(got.Buckets, l.want()) {
			l.t.Fatalf("with one owner of three: %+v", got)
		}
	})
}

func TestCountsOutliveDamage(t *testing.T) {
	startsWith := func(prefix byte) func([]byte) bool { return func(key []byte) bool { return key[0] == prefix } }
	t.Run("to every count of the only copy", func(t *testing.T) {
		withLedger(t, stage.Config{Nodes: 1, Partitions: 8, Replicas: 1}, func(l *ledger) {
			l.fill()
			if l.Machine(0).Disk.Corrupt(startsWith('u')) == 0 {
				l.t.Fatal("there is no count row")
			}
			l.balances("after the damage")
		})
	})
	t.Run("to an owner's objects", func(t *testing.T) {
		withLedger(t, stage.Config{Nodes: 3, Partitions: 3}, func(l *ledger) {
			l.fill()
			l.Pass(time.Second)
			l.Hold(stage.Any[*wire.Inspect]())
			l.Hold(stage.Exchanges())
			l.Machine(0).Disk.Corrupt(func(key []byte) bool { return key[0] == 'd' && bytes.Contains(key, []byte("\x01bk")) })
			l.Until("the scrub has found some of it", func() bool { return l.Logged("found damaged records") })
			l.balances("before the mending")
		})
	})
}

func TestAnExpiredValueCountsUntilItIsForgotten(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3, SweepInterval: time.Minute, RetryWindow: time.Minute}, func(t *testing.T, s *stage.Stage) {
		send(t, s, 0, http.MethodPut, "/buckets/a/props", `{"props":{"ttl":1}}`)
		send(t, s, 0, http.MethodPut, "/buckets/a/keys/k", "1")
		s.Pass(2 * time.Second)
		counts := func() api.BucketCounts { return ask[api.BucketCounts](t, s, 1, "/admin/buckets") }
		if got, want := counts().Total.Count, (api.Count{Keys: 1, Expiring: 1, Bytes: int64(2 + len(mediaType))}); got != want {
			t.Fatalf("got %+v; want %+v", got, want)
		}
		s.Within(10*time.Minute, "the value is forgotten", func() bool {
			s.Pass(10 * time.Second)
			return len(counts().Buckets) == 0
		})
	})
}

func TestADroppedBucketShowsNothingAtOnceAndStartsAfresh(t *testing.T) {
	withLedger(t, stage.Config{Nodes: 3, Partitions: 4}, func(l *ledger) {
		l.fill()
		l.Pass(time.Second)
		l.SlowDisks(10 * time.Millisecond) // so that the purge takes a while
		send(l.t, l.Stage, 0, http.MethodDelete, "/buckets/a", "")
		clear(l.sizes["a"])
		l.balances("after the drop")
		l.write("a", 0, 3, 2)
		l.balances("after its name is used again")
		l.Pass(time.Minute)
		l.balances("after the purge")
		if l.Logged("found damaged") {
			l.t.Error("a node had to count anew")
		}
	})
}
