package workload_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

// run returns a workload that has made some hundreds of requests on a healthy cluster.
func run(t *testing.T, mix []workload.Action, targets []workload.Target) *workload.Run {
	t.Helper()
	c := rig.New(t, rig.Config{Nodes: 3, Simulated: true, Settings: func(_ int, s *node.Settings) { s.Partitions = 4 }})
	client := workload.Client{HTTP: c.HTTP, URL: c.URL(0)}
	if err := client.SetProps(t.Context(), workload.Key{Bucket: "siblings"}, `{"allow_mult":true}`); err != nil {
		t.Fatal(err)
	}
	r := workload.Start(workload.Config{
		Seed: 1, HTTP: c.HTTP, URLs: c.URLs, Targets: targets, Clients: 4, Mix: mix,
		Pause: 5 * time.Millisecond, Keyed: 0.5, RetryFor: time.Second, Indexed: true,
	})
	defer r.Stop()
	c.Eventually(func(context.Context) error {
		if r.Len() < 300 {
			return fmt.Errorf("only %d requests have ended", r.Len())
		}
		return nil
	})
	return r
}

func TestHealthyClusterGivesACleanHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		targets := append(workload.Targets("siblings", history.Siblings, 3), workload.Targets("registers", history.Register, 3)...)
		h, err := run(t, workload.WithQueries, targets).Finish(t.Context(), false)
		if err != nil {
			t.Fatal(err)
		}
		if err := h.Err(); err != nil {
			t.Error(err)
		}
		if n := h.Count(history.Unknown) + h.Count(history.Unanswered); n > 0 {
			t.Errorf("%d outcomes are unknown", n)
		}
		for _, listing := range []bool{true, false} {
			if !slices.ContainsFunc(h.Pages, func(p history.Page) bool {
				return (p.High == "") == listing && p.After != history.Row{} && len(p.Rows) > 0
			}) {
				t.Errorf("no query (listing: %t) found rows on a second page", listing)
			}
		}
		if !slices.ContainsFunc(h.Pages, func(p history.Page) bool { return p.Descending && p.After != history.Row{} && len(p.Rows) > 0 }) {
			t.Error("no descending query found rows on a second page")
		}
		for i := range h.Pages {
			h.Pages[i].Rows, h.Pages[i].More = nil, false
		}
		if violations := h.Check(); len(violations) == 0 || violations[0].Rule != history.MissingRow {
			t.Errorf("with every page emptied, got %v, want a missing row", violations)
		}
	})
}

func TestRegisterTakenForASiblingBucketIsCaught(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		violations := run(t, []workload.Action{workload.Update}, workload.Targets("registers", history.Siblings, 1)).History().Check()
		if len(violations) != 1 || violations[0].Rule != history.Lost {
			t.Errorf("got %v, want a lost write", violations)
		}
	})
}

func TestOnlySiblingsKeepEveryAdditionToASet(t *testing.T) {
	for bucket, mode := range map[string]history.Mode{"siblings": history.Siblings, "registers": history.Register} {
		synctest.Test(t, func(t *testing.T) {
			report, err := run(t, []workload.Action{workload.AddToSet}, workload.Targets(bucket, mode, 1)).CheckSets(t.Context())
			if err != nil || report.Acknowledged == 0 || len(report.Unexpected) > 0 || (len(report.Lost) > 0) != (mode == history.Register) {
				t.Errorf("%s: got %+v, %v", bucket, report, err)
			}
		})
	}
}
