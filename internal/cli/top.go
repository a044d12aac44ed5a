package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/admin/usage"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/screen"
)

func topCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show the busiest keys, the largest keys and the slowest requests of the last minute",
		Long: `Show what stands out among the whole cluster's requests of the last 60 to 80 s:
the keys with the most requests, the largest that were read or written, and the
requests that took longest. You see only the keys that your token may read.

What is not printable in a name is escaped; --json is exact.`,
		Example: `  kvd top
  kvd top -n 25 --json
  watch kvd top`,
	}
	var asJSON bool
	var entries int
	talkToNode(p, cmd, func(ctx context.Context, node *remote.Node, _ []string) error {
		if entries < 1 || entries > usage.MaxTop {
			return usagef("--entries must be from 1 to %d", usage.MaxTop)
		}
		top, err := node.Top(ctx, entries)
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(p, top)
		}
		p.printf("%s", describeTop(top))
		if len(top.Silent) > 0 {
			p.notef("Warning: this leaves out the requests to %s, which did not answer.", screen.Text(strings.Join(top.Silent, ", ")))
		}
		return nil
	})
	cmd.Flags().IntVarP(&entries, "entries", "n", usage.UsualTop, "show `N` entries in each list")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, as /admin/top does")
	return cmd
}

// describeTop puts the names last, so that a long one leaves the figures in their columns.
func describeTop(top api.Top) string {
	row := func(key api.TopKey, figures ...string) []string {
		return append(figures, bucketName(key.Type, key.Bucket), string(key.Key))
	}
	busiest := [][]string{{"BUSIEST", "READS", "WRITES", "BUCKET", "KEY"}}
	for _, k := range top.Busiest {
		busiest = append(busiest, row(k.TopKey, roughly(k.PerSecond)+"/s", humanize.Comma(k.Reads), humanize.Comma(k.Writes)))
	}
	largest := [][]string{{"LARGEST", "BUCKET", "KEY"}}
	for _, k := range top.Largest {
		largest = append(largest, row(k.TopKey, screen.Bytes(k.Bytes)))
	}
	slowest := [][]string{{"SLOWEST", "OPERATION", "NODE", "BEGAN", "BUCKET", "KEY"}}
	for _, r := range top.Slowest {
		operation := r.Operation
		if r.Failed {
			operation += " (failed)"
		}
		slowest = append(slowest, row(r.TopKey, roughly(r.Milliseconds)+" ms", operation, r.Node, r.At.Local().Format(time.TimeOnly)))
	}
	var tables string
	for _, rows := range [][][]string{busiest, largest, slowest} {
		if len(rows) > 1 {
			tables += "\n" + screen.Table(rows)
		}
	}
	if tables == "" {
		return fmt.Sprintf("There is no request to show from the last %.0f s.\n", top.Seconds)
	}
	return fmt.Sprintf("In the last %.0f s:\n%s", top.Seconds, tables)
}

// roughly writes a number with decimals only if it is small.
func roughly(x float64) string {
	if x < 10 {
		return strconv.FormatFloat(x, 'f', 2, 64)
	}
	return humanize.Comma(int64(x + 0.5))
}
