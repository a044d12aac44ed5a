package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/internal/cli/settings"
)

func recoverCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Found a new cluster from survivors, after most members are lost",
		Long: `Found a new cluster from the data of stopped survivors, after most members are
lost for good, and say what may be missing. While most members run, use kvd remove.

The node in --data becomes the only member, and gets all that is in each --from
directory. No node of the old cluster can talk to it again, so this cannot be undone.`,
		Example: `  kvd recover --data /var/lib/kvd
  kvd recover --data /var/lib/kvd --from /mnt/copy-of-b --from /mnt/copy-of-c`,
		Args: argsAsInUse,
	}
	flags := cmd.Flags()
	var cfg admin.RecoverConfig
	flags.StringVar(&cfg.DataDir, "data", "", "the `DIR` of the survivor that carries on (required)")
	logger := logFlags(p, flags, "warn")
	settings.Declare(flags)
	flags.StringArrayVar(&cfg.From, "from", nil, "the `DIR` of another survivor, to merge in; may be repeated")
	yes := flags.BoolP("yes", "y", false, "do not ask, even on a terminal")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cfg.DataDir == "" {
			return usagef("--data DIR is required")
		}
		if !*yes && isTerminal(p.stdin) {
			if err := p.confirm(cmd.Context(), fmt.Sprintf("Cut the node in %s off from its cluster for good?", screen.Text(cfg.DataDir))); err != nil {
				return err
			}
		}
		cfg.Log = logger()
		recovery, err := admin.Recover(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		p.printf("%s", describeRecovery(recovery))
		return nil
	}
	return cmd
}

func describeRecovery(r admin.Recovery) string {
	lines := []string{fmt.Sprintf("%s is now the only member of a new cluster, with %s.", r.Name, screen.Count(r.Keys, "key"))}
	addIf := func(holds bool, format string, args ...any) {
		if holds {
			lines = append(lines, screen.Text(fmt.Sprintf(format, args...)))
		}
	}
	addIf(len(r.Absent) > 0, "Not included: the data of %s.", strings.Join(r.Absent, ", "))
	addIf(r.Lost > 0, "Missing: the keys of %d of %d partitions, which no survivor owned.", r.Lost, r.Partitions)
	addIf(r.Partial > 0, "May be missing: recent writes and deletes in %d of %d partitions, which lost most of their owners.", r.Partial, r.Partitions)
	addIf(r.Lost+r.Partial == 0 && len(r.Absent) > 0, "Every write acknowledged by a majority of its owners is there; one with a lower quorum may be missing.")
	return strings.Join(lines, "\n") + "\n\nStart it with kvd serve. Then join the other nodes to it, each on an empty directory.\n"
}
