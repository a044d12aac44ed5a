package admin

import (
	"context"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// Overview is Status with what every member says of itself. All are asked at once, and
// while Status does its own asking, so members that are silent add nothing to the wait.
func (a *Admin) Overview(ctx context.Context) (Status, error) {
	if err := a.Gate.Err(); err != nil {
		return Status{}, err
	}
	a.MarkWatched()
	state, reports := a.Consensus.State(), map[ring.NodeID]*wire.Report{}
	var asking sync.WaitGroup
	asking.Go(func() {
		peer.Gather(ctx, a.Hub, a.Up(state), &wire.GetReport{}, lifecycle.AskTimeout, func(from ring.NodeID, report *wire.Report, err error) bool {
			if err == nil {
				reports[from] = report
			}
			return true
		})
	})
	alive := a.reach(ctx, state)
	status := a.describeCluster(ctx, state, alive)
	asking.Wait()

	var full []ring.NodeID
	for i, m := range state.Members() {
		report := reports[m.ID]
		if report == nil || !alive[m.ID] {
			continue
		}
		status.Members[i].Report = describeReport(report)
		if m.ID != a.ID() {
			status.Warnings = append(status.Warnings, about(m.Name, report.Warnings)...)
		}
		if slices.ContainsFunc(report.Warnings, func(w wire.Warning) bool { return w.Code == diskNearlyFull }) {
			full = append(full, m.ID)
		}
	}
	status.Service = a.allowForFullDisks(status.Service, state, alive, full)
	return status, nil
}

// Report says how this node is. It waits for no other node, and for no write. A node that
// is starting gives none, since it has yet to find out whether its clock and its disk are current.
func (a *Admin) Report() (*wire.Report, error) {
	if err := a.Gate.Err(); err != nil {
		return nil, err
	}
	usage := a.Host.Usage()
	return &wire.Report{
		Version: version(), Uptime: time.Since(a.Traffic.started), DiskFree: a.DB.Free(),
		Keys: usage.Keys, Bytes: usage.Bytes, Hints: usage.Hints, Tombstones: usage.Tombstones, Receipts: usage.Receipts,
		Load: a.Traffic.load(), Warnings: a.ownWarnings(usage),
	}, nil
}

func describeReport(r *wire.Report) *Report {
	return &Report{
		Version: r.Version, UptimeSeconds: int64(r.Uptime.Seconds()), DiskFreeBytes: r.DiskFree,
		Keys: r.Keys, Bytes: r.Bytes, Hints: r.Hints, Tombstones: r.Tombstones, Receipts: r.Receipts,
		PerSecond:  Rates{Reads: r.Load.Reads, Writes: r.Load.Writes, Queries: r.Load.Queries, Failures: r.Load.Failures},
		P50Seconds: r.Load.P50.Seconds(), P99Seconds: r.Load.P99.Seconds(),
	}
}

// version is what the Go toolchain recorded of kvd's module, which is a dependency in a program that embeds it.
var version = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if strings.HasPrefix(reflect.TypeFor[Admin]().PkgPath(), module.Path+"/") && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(unknown)"
})
