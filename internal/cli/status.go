package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/screen"
)

func statusCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether requests are served, the members, any move in progress, and warnings",
		Long: `Show the whole cluster through any node: whether requests are served, each member's
data, disk, load and version, any move in progress, and the warnings of all members.

Requests and their latencies are those of the last ten seconds.

The exit status is 0 whenever a node answers, even with warnings.`,
		Example: `  kvd status
  kvd status --url http://10.0.0.2:8098
  kvd status --json | jq .settled`,
	}
	var asJSON bool
	talkToNode(p, cmd, func(ctx context.Context, node *remote.Node, _ []string) error {
		status, err := node.Status(ctx)
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(p, status)
		}
		p.printf("%s", describeStatus(status))
		return nil
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, as /admin/status does")
	return cmd
}

func describeStatus(s admin.Status) string {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(screen.Text(fmt.Sprintf(format, args...)) + "\n") }
	state := "settled"
	if !s.Settled {
		state = "moving"
	}
	line("%s.", s.Service.Text)
	line("Cluster %s, epoch %d: %s, %s, %s", s.Cluster, s.Epoch, state, screen.Count(s.Replicas, "replica"), screen.Count(s.Partitions, "partition"))
	members := slices.SortedFunc(slices.Values(s.Members), func(a, b admin.Member) int { return cmp.Compare(a.Name, b.Name) })
	b.WriteString("\n" + memberTable(members) + "\n" + reportTable(members) + "\n")
	line("%s holds %s (%s), %s, %s and %s.", s.Node, screen.Count(s.Keys, "key"), screen.Bytes(s.Bytes),
		screen.Count(s.Tombstones, "tombstone"), screen.Count(s.Receipts, "receipt"), screen.Count(s.Hints, "hint"))
	if s.Move != nil {
		line("Moving: %s", describeMove(*s.Move))
		for _, reason := range s.Move.WaitingFor {
			line("Waiting: %s", reason)
		}
	}
	// Warnings with one code share their advice.
	for i, first := range s.Warnings {
		alike := func(w admin.Warning) bool { return w.Code == first.Code }
		if slices.IndexFunc(s.Warnings, alike) < i {
			continue
		}
		line("")
		for _, w := range s.Warnings {
			if alike(w) {
				line("Warning: %s (%s)", w.Text, w.Code)
			}
		}
		line("What to do: %s", first.Advice)
	}
	return b.String()
}

func memberTable(members []admin.Member) string {
	rows := [][]string{{"NAME", "STATE", "ALIVE", "PARTITIONS", "WEIGHT", "ZONE", "PEER"}}
	for _, m := range members {
		alive := "yes"
		if !m.Alive {
			alive = "DOWN"
		}
		rows = append(rows, []string{m.Name, m.State, alive, strconv.Itoa(m.Partitions), strconv.Itoa(m.Weight), cmp.Or(m.Zone, "-"), cmp.Or(m.Peer, "-")})
	}
	return screen.Table(rows)
}

func reportTable(members []admin.Member) string {
	rows := [][]string{{"NAME", "KEYS", "SIZE", "DISK FREE", "REQUESTS/S", "FAILED/S", "P50", "P99", "UPTIME", "VERSION"}}
	for _, m := range members {
		r := m.Report
		if r == nil {
			rows = append(rows, append([]string{m.Name}, slices.Repeat([]string{"-"}, len(rows[0])-1)...))
			continue
		}
		rows = append(rows, []string{
			m.Name, humanize.Comma(r.Keys), screen.Bytes(r.Bytes), screen.Bytes(r.DiskFreeBytes),
			describeRate(r.PerSecond.Reads + r.PerSecond.Writes + r.PerSecond.Queries), describeRate(r.PerSecond.Failures),
			describeLatency(r.P50Seconds), describeLatency(r.P99Seconds), (time.Duration(r.UptimeSeconds) * time.Second).String(), r.Version,
		})
	}
	return screen.Table(rows)
}

func describeRate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return fmt.Sprintf("%.1f", perSecond)
	}
	return humanize.Comma(int64(math.Round(perSecond)))
}

func describeLatency(seconds float64) string {
	switch ms := 1000 * seconds; {
	case ms == 0:
		return "-"
	case ms < 10:
		return fmt.Sprintf("%.2g ms", ms)
	default:
		return fmt.Sprintf("%.0f ms", ms)
	}
}
