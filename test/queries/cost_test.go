package queries

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

func isIndexRow(key []byte) bool { return key[0] == 'i' }

// A countingEngine counts each seek, and each row read, whatever it is for.
type countingEngine struct {
	storage.Engine
	work *atomic.Int64
}

func (e countingEngine) GetUpTo(key []byte, maxBytes int) ([]byte, error) {
	e.work.Add(1)
	return e.Engine.GetUpTo(key, maxBytes)
}

// Cached has nothing, so that every read is counted.
func (countingEngine) Cached([]byte) []byte { return nil }

func (e countingEngine) Scan(prefix, from []byte, visit func(key, value []byte) bool) error {
	e.work.Add(1)
	return e.Engine.Scan(prefix, from, func(key, value []byte) bool {
		e.work.Add(1)
		return visit(key, value)
	})
}

func (e countingEngine) ScanBack(from, to []byte, visit func(key, value []byte) bool) error {
	e.work.Add(1)
	return e.Engine.ScanBack(from, to, func(key, value []byte) bool {
		e.work.Add(1)
		return visit(key, value)
	})
}

func TestAPagesCostDoesNotGrowWithTheData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := rig.New(t, rig.Config{Simulated: true})
		var work atomic.Int64
		n, err := node.Start(t.Context(), node.Settings{
			DataDir: "n", Name: "n", HTTPAddr: "127.0.1.1:8098", PeerAddr: "127.0.1.1:8099", Partitions: 8, Logger: slog.New(slog.DiscardHandler),
		}, node.Machine{
			Network: network.Net.Host("n"),
			Disk:    func() (storage.Engine, error) { return countingEngine{fakedisk.New().Open(), &work}, nil },
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = n.Close() })
		send := func(method, path, body string) string {
			r, err := workload.Client{HTTP: network.HTTP, URL: n.URL()}.Do(t.Context(), method, path, body,
				workload.Options{Header: http.Header{"Content-Type": {"application/json"}}})
			if err != nil || r.Status != http.StatusOK || strings.Contains(r.Body, `"error"`) {
				t.Fatalf("%s: %.300q, %v", path, r.Body, err)
			}
			return r.Body
		}
		// Each thousand goes on all sides of the pages below, and inside their ranges.
		stored := 0
		grow := func() {
			ops := make([]string, 1000)
			for i := range ops {
				ops[i] = fmt.Sprintf(`{"op":"put","bucket":"b","key":"%03d-%d","content":{"indexes":{"n_int":["%d"]}}}`, i, stored, i)
			}
			send(http.MethodPost, "/batch", `{"ops":[`+strings.Join(ops, ",")+`]}`)
			stored += len(ops)
		}
		paths := []string{
			allBuckets, allKeys("b") + "&max_results=10", allKeys("b") + "&prefix=500-0",
			"/buckets/b/index/n_int/500/999?max_results=10", "/buckets/b/index/$key/500/999?max_results=10", "/buckets/b/index/n_int/-9/-1?",
		}
		ascending := len(paths)
		for _, path := range paths[:ascending] {
			paths = append(paths, path+"&order=desc")
		}
		costs := func() (costs []int64) {
			for _, path := range paths {
				synctest.Wait()
				work.Store(0)
				send(http.MethodGet, path, "")
				costs = append(costs, work.Load())
			}
			return costs
		}
		grow()
		small := costs()
		for range 4 {
			grow()
		}
		for i, large := range costs() {
			t.Logf("%s: %d seeks and rows among 1000 keys, %d among %d", paths[i], small[i], large, stored)
			if small[i] == 0 || large > small[i]*5/4 {
				t.Error("that is not constant")
			}
			if i >= ascending && large > small[i-ascending]*5/4 {
				t.Error("that is more than in ascending order")
			}
		}
	})
}
