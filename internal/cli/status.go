package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/screen"
)

func statusCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether requests are served, the members, any move in progress, and warnings",
		Long: `Show the cluster as the node at --url sees it, and what that node holds.

The exit status is 0 whenever the node answers, even with warnings.`,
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
	b.WriteString("\n" + memberTable(s.Members) + "\n")
	line("%s holds %s (%s), %s, %s and %s.", s.Node, screen.Count(s.Keys, "key"), screen.Bytes(s.Bytes),
		screen.Count(s.Tombstones, "tombstone"), screen.Count(s.Receipts, "receipt"), screen.Count(s.Hints, "hint"))
	if s.Move != nil {
		line("Moving: %s", describeMove(*s.Move))
		for _, reason := range s.Move.WaitingFor {
			line("Waiting: %s", reason)
		}
	}
	for _, w := range s.Warnings {
		line("Warning: %s (%s)", w.Text, w.Code)
	}
	return b.String()
}

func memberTable(members []admin.Member) string {
	rows := [][]string{{"NAME", "STATE", "ALIVE", "PARTITIONS", "WEIGHT", "ZONE", "PEER"}}
	for _, m := range slices.SortedFunc(slices.Values(members), func(a, b admin.Member) int { return cmp.Compare(a.Name, b.Name) }) {
		alive := "yes"
		if !m.Alive {
			alive = "DOWN"
		}
		rows = append(rows, []string{m.Name, m.State, alive, strconv.Itoa(m.Partitions), strconv.Itoa(m.Weight), cmp.Or(m.Zone, "-"), cmp.Or(m.Peer, "-")})
	}
	return screen.Table(rows)
}
