package cli

import (
	"cmp"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/ring"
)

func joinCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join PEER",
		Short: "Have a running node join a cluster",
		Long: `Have the node at --url, alone and empty so far, join the cluster of PEER, and wait
until it has its share of the data.

PEER is any member's --peer address, not its HTTP one.`,
		Example: `  kvd join 10.0.0.1:8099 --url http://10.0.0.4:8098
  kvd join 10.0.0.1:8099 --dry-run`,
	}
	return changeCommand(p, cmd, func(args []string) (admin.Change, error) {
		if _, _, err := net.SplitHostPort(args[0]); err != nil {
			return admin.Change{}, usagef("PEER is a member's --peer address, such as 10.0.0.1:8099, not %q", args[0])
		}
		return admin.Change{Action: admin.Join, Peer: args[0]}, nil
	})
}

func leaveCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "leave [NAME]",
		Short: "Have a running member hand its data over and go",
		Long: `Have a member, by default the one at --url, hand everything over, and wait until
it has. Its process then exits with status 0, and its directory may be deleted.

To stop a node for a while, send it SIGTERM instead. For a dead one, see kvd remove.`,
		Example: `  kvd leave c --dry-run
  kvd leave c
  kvd leave --url http://10.0.0.3:8098 --no-wait`,
	}
	var force bool
	changeCommand(p, cmd, func(args []string) (admin.Change, error) {
		return admin.Change{Action: admin.Leave, Name: cmp.Or(args...), Force: force}, nil
	})
	cmd.Flags().BoolVar(&force, "force", false, "go on even if fewer members than replicas remain")
	return cmd
}

func removeCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Give up a dead member, and make new copies from the survivors",
		Long: `Give up a dead member, and wait until the survivors have made new copies of what
it held. This cannot be cancelled, and that node can never return.

To put a new node in its place in one step, see kvd serve --replace.`,
		Example: `  kvd remove c --dry-run
  kvd remove c`,
	}
	var force bool
	changeCommand(p, cmd, func(args []string) (admin.Change, error) {
		return admin.Change{Action: admin.Remove, Name: args[0], Force: force}, nil
	})
	cmd.Flags().BoolVar(&force, "force", false, "go on even if fewer members than replicas remain, or writes may be lost")
	return cmd
}

func replicasCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replicas N",
		Short: "Change how many copies of each key the cluster keeps",
		Long: `Change how many copies of each key the cluster keeps, and wait until it has them.

Two copies never share a node, so a cluster of fewer than N members keeps one on each.`,
		Example: `  kvd replicas 5 --dry-run
  kvd replicas 5`,
	}
	return changeCommand(p, cmd, func(args []string) (admin.Change, error) {
		n, err := strconv.Atoi(args[0])
		if err != nil || n < 1 || n > ring.MaxReplicas {
			return admin.Change{}, usagef("N must be from 1 to %d, not %q", ring.MaxReplicas, args[0])
		}
		return admin.Change{Action: admin.SetReplicas, Replicas: n}, nil
	})
}

func cancelCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel",
		Short: "Turn back the moves that have not finished",
		Long: `Turn back every move that has not finished. Leavers stay, and replicas, zones and
weights are as before. Joiners are removed: each needs an empty directory to join again.

A removal is not undone, so its new copies are still made.`,
		Example: `  kvd cancel --dry-run
  kvd cancel`,
	}
	return changeCommand(p, cmd, func([]string) (admin.Change, error) { return admin.Change{Action: admin.Cancel}, nil })
}
