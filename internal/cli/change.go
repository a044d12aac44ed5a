package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/screen"
)

type changeOptions struct {
	dryRun, noWait, yes bool
	timeout             time.Duration
}

// changeCommand has cmd plan, confirm, make and await the change that its arguments describe.
func changeCommand(p *process, cmd *cobra.Command, parse func(args []string) (admin.Change, error)) *cobra.Command {
	var o changeOptions
	talkToNode(p, cmd, func(ctx context.Context, node *remote.Node, args []string) error {
		change, err := parse(args)
		if err != nil {
			return err
		}
		onItself := change.Action == admin.Join || change.Action == admin.Leave && change.Name == ""
		if onItself && strings.Contains(cmd.Flag("url").Value.String(), ",") {
			return usagef("this acts on the node at --url, which names several; give one")
		}
		if o.timeout < 0 {
			return usagef("--timeout cannot be negative")
		}
		return p.change(ctx, node, change, o)
	})
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only show who would send how much to whom")
	cmd.Flags().BoolVar(&o.noWait, "no-wait", false, "return once the cluster has agreed, before the data has moved")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "stop waiting for the data after this `TIME`, and fail (default: never)")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask, even on a terminal")
	return cmd
}

func (p *process) change(ctx context.Context, node *remote.Node, change admin.Change, o changeOptions) error {
	before, err := node.Status(ctx)
	if err != nil {
		return err
	}
	if change.Action == admin.Leave {
		// Behind a load balancer, the next request may reach another node than the one confirmed.
		change.Name = cmp.Or(change.Name, before.Node)
	}
	g := goalOf(change, before)
	asking := !o.yes && isTerminal(p.stdin)
	if o.dryRun || asking {
		trial := change
		trial.DryRun = true
		plan, err := node.Change(ctx, trial)
		if err != nil {
			return err
		}
		p.printf("%s", describePlan(g.intent, plan))
		if o.dryRun {
			p.printf("This was a dry run: nothing has changed.\n")
			return nil
		}
		if err := p.confirm(ctx, "Go ahead?"); err != nil {
			return err
		}
	}

	plan, err := node.Change(ctx, change)
	if err != nil {
		return adviseIfInDoubt(err, "kvd status shows whether the change was made; it is safe to repeat")
	}
	if !asking {
		p.printf("%s", describePlan(g.intent, plan))
	}
	if o.noWait {
		p.printf("The cluster has agreed; kvd status shows the progress.\n")
		return nil
	}
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("not done after %s", o.timeout))
		defer cancel()
	}
	if err := await(ctx, node.Status, g, plan.Epoch, newProgress(p)); err != nil {
		return err
	}
	p.printf("%s\n", screen.Text(g.outcome))
	return nil
}

func describePlan(intent string, plan admin.Plan) string {
	if len(plan.Transfers) == 0 {
		return screen.Text(intent) + " No data needs to move.\n"
	}
	rows := [][]string{{"", "FROM", "TO", "PARTITIONS", "SIZE"}}
	var total admin.Transfer
	for _, t := range plan.Transfers {
		rows = append(rows, []string{"", t.From, t.To, strconv.Itoa(t.Partitions), screen.Bytes(t.Bytes)})
		total.Partitions, total.Bytes = total.Partitions+t.Partitions, total.Bytes+t.Bytes
	}
	rows = append(rows, []string{"", "(all)", "", strconv.Itoa(total.Partitions), screen.Bytes(total.Bytes)})
	return screen.Text(intent) + " The data to move:\n\n" + screen.Table(rows) + "\n"
}
