package status

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

const nearlyFull = 100 << 20

func overview(t *testing.T, s *stage.Stage, via int) (status admin.Status) {
	t.Helper()
	r, err := s.Client(via).Do(t.Context(), http.MethodGet, "/admin/status", "", workload.Options{})
	if err != nil || !r.OK() {
		t.Fatalf("status of n%d: %v, %v", via, r, err)
	}
	if err := json.Unmarshal([]byte(r.Body), &status); err != nil {
		t.Fatal(err)
	}
	return status
}

func reportOf(status admin.Status, i int) *admin.Report {
	return status.Members[slices.IndexFunc(status.Members, func(m admin.Member) bool { return m.Name == stage.Name(i) })].Report
}

// warnedOf lists the members that the warnings with a code are about.
func warnedOf(status admin.Status, code string) (members []string) {
	for _, w := range status.Warnings {
		if w.Code == code {
			members = append(members, w.Member)
		}
	}
	return members
}

func TestEveryNodeReportsOnEveryMember(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
		const sync, free = 20 * time.Millisecond, 7 << 30
		busy, outsider := s.Owners("k")[0], s.Others("k")[0]
		s.Machine(outsider).Disk.SetFree(free)
		s.Pass(time.Minute)
		s.SlowDisks(sync)
		for i := range 20 {
			s.Put(busy, fmt.Sprint(i), "v", stage.ByAll)
			s.Get(outsider, fmt.Sprint(i))
		}

		for _, via := range s.Running() {
			status := overview(t, s, via)
			writer, reader := reportOf(status, busy), reportOf(status, outsider)
			if writer.Keys != 20 || writer.Bytes == 0 || reader.Keys != 0 || reader.DiskFreeBytes != free || writer.Version == "" || writer.UptimeSeconds < 60 {
				t.Errorf("n%d says %+v and %+v", via, writer, reader)
			}
			// The last of the ten seconds has only begun.
			for _, rate := range []float64{writer.PerSecond.Writes, reader.PerSecond.Reads} {
				if rate < 20.0/10 || rate > 20.0/9 || writer.PerSecond.Reads+reader.PerSecond.Writes != 0 {
					t.Errorf("n%d has the rates %+v and %+v", via, writer.PerSecond, reader.PerSecond)
				}
			}
			if writer.P50Seconds < sync.Seconds() || writer.P99Seconds < writer.P50Seconds || writer.P99Seconds > 10*sync.Seconds() {
				t.Errorf("n%d says that writes took %v s, and at worst %v", via, writer.P50Seconds, writer.P99Seconds)
			}
		}

		// Each slot of the ten seconds is used again.
		s.Pass(10 * time.Second)
		if idle := reportOf(overview(t, s, outsider), busy); idle.PerSecond != (admin.Rates{}) || idle.P99Seconds != 0 {
			t.Errorf("an idle member says %+v", idle)
		}
		for range 10 {
			s.Pass(time.Second)
			s.Get(busy, "0")
		}
		if status := overview(t, s, busy); reportOf(status, busy).PerSecond.Writes != 0 || status.Requests != (admin.Requests{Reads: 10, Writes: 20}) {
			t.Errorf("the rates are %+v, and the totals %+v", reportOf(status, busy).PerSecond, status.Requests)
		}
	})
}

func TestAMembersWarningShowsOnceThroughEveryNode(t *testing.T) {
	for code, cause := range map[string]func(s *stage.Stage) (member int){
		"disk-nearly-full": func(s *stage.Stage) int { s.Machine(1).Disk.SetFree(nearlyFull); return 1 },
		"clock-wrong":      func(s *stage.Stage) int { s.Machine(1).Skew.Store(int64(time.Hour)); return 1 },
		"damaged-records": func(s *stage.Stage) int {
			owners := s.Owners("k")
			s.Put(owners[0], "k", "v", stage.ByAll)
			s.Crash(owners[1]) // which holds up the mending
			s.Corrupt(owners[0], "k")
			s.TryGet(owners[0], "k")
			return owners[0]
		},
		"hints-full": func(s *stage.Stage) int {
			owners, outsider := s.Owners("k"), s.Others("k")[0]
			s.Restart(outsider, func(settings *node.Settings) { settings.MaxHintBytes = 4 << 10 })
			s.Crash(owners[1])
			s.Until("it seems down", func() bool { return s.SeemDown(owners[0], owners[1]) && !s.SeemDown(owners[0], outsider) })
			for i := range 8 {
				s.Put(owners[0], fmt.Sprint(i), strings.Repeat("v", 1<<10), stage.Sloppy)
			}
			return outsider
		},
	} {
		t.Run(code, func(t *testing.T) {
			stage.Run(t, stage.Config{Nodes: 4}, func(t *testing.T, s *stage.Stage) {
				member := cause(s)
				s.Until("the member knows", func() bool { return s.Warning(member, code) != "" })
				for _, via := range s.Running() {
					status := overview(t, s, via)
					if got := warnedOf(status, code); !slices.Equal(got, []string{stage.Name(member)}) {
						t.Errorf("n%d has the warning of %q, want n%d", via, got, member)
					}
					for _, w := range status.Warnings {
						if w.Advice == "" || !strings.Contains(w.Text, w.Member) {
							t.Errorf("%+v has no advice, or does not name its member", w)
						}
					}
					// Each node is scraped, so an alert must come from one alone.
					scrape, err := s.Client(via).Do(t.Context(), http.MethodGet, "/metrics", "", workload.Options{})
					if has := strings.Contains(scrape.Body, `kvd_warnings{code="`+code); err != nil || has != (via == member) {
						t.Errorf("the warning is in the metrics of n%d: %t (%v)", via, has, err)
					}
				}
			})
		})
	}
}

func TestSilentMembersCostOneWaitTogether(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5, Partitions: 8}, func(t *testing.T, s *stage.Stage) {
		s.Hold(stage.Exchanges())
		s.Start(s.NewMachine()) // the move's progress is asked for too
		s.Until("n0 knows of the move", func() bool { return !overview(t, s, 0).Settled })
		s.Crash(1)
		s.Net.Freeze("n2")
		s.Net.Freeze("n3")
		var status admin.Status
		for range 20 { // from before the first sign of trouble until the failure detector knows
			asked := time.Now()
			status = overview(t, s, 0)
			if took := time.Since(asked); took > time.Second {
				t.Fatalf("the status took %s of simulated time", took)
			}
			for i := range 6 {
				if silent := 1 <= i && i <= 3; (reportOf(status, i) == nil) != silent {
					t.Fatalf("the report of n%d is %+v", i, reportOf(status, i))
				}
			}
			s.Pass(time.Second)
		}
		if down := slices.Sorted(slices.Values(warnedOf(status, "member-down"))); !slices.Equal(down, []string{"n1", "n2", "n3"}) {
			t.Errorf("%q are said to be down", down)
		}
	})
}

func TestTheStatusSaysWhichShareOfWritesFullDisksRefuse(t *testing.T) {
	const partitions = 16
	stage.Run(t, stage.Config{Nodes: 4, Partitions: partitions}, func(t *testing.T, s *stage.Stage) {
		keys := map[int]string{} // one in each partition
		for i := 0; len(keys) < partitions; i++ {
			keys[s.PartitionOf(fmt.Sprint(i))] = fmt.Sprint(i)
		}
		for full := range 3 {
			s.Machine(full).Disk.SetFree(nearlyFull)
			s.Until("it has noticed", func() bool { return s.Warning(full, "disk-nearly-full") != "" })
			failed := 0
			for _, key := range keys {
				if !s.TryPut(3, key, "v").OK() {
					failed++
				}
			}
			service := overview(t, s, 3).Service
			if service.FailingShare != float64(failed)/partitions || (service.State == admin.Available) != (full == 0) {
				t.Errorf("with %d full disks, writes to %d of %d partitions failed, and the status says %+v", full+1, failed, partitions, service)
			}
		}
	})
}
