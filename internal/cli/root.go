package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kvd/kvd/internal/cli/settings"
)

func init() { cobra.EnableCommandSorting = false }

func rootCommand(p *process) *cobra.Command {
	root := &cobra.Command{
		Use:   "kvd",
		Short: "A replicated key/value store",
		Long: `kvd is a leaderless, replicated key/value store with an HTTP API.

A flag beats KVD_* in the environment, which beats the config file.
Exit status: 0 done, 1 failed, 2 wrong usage, 3 a condition does not hold.`,
		Example: `  kvd dev                        # three nodes in one process, to try things out
  kvd serve --data /var/lib/kvd  # one node of a real cluster
  kvd status`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: p.readSettings,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID, cmd.Flags().SortFlags = title, false
			readDecimal(cmd)
			root.AddCommand(cmd)
		}
	}
	group("Run nodes", devCommand(p), initCommand(p), serveCommand(p))
	group("Read and write keys", getCommand(p), putCommand(p), deleteCommand(p), dropCommand(p), keysCommand(p), watchCommand(p), bucketsCommand(p), propsCommand(p))
	group("Move data in and out", backupCommand(p), restoreCommand(p), exportCommand(p), importCommand(p), mirrorCommand(p))
	group("Look at a cluster", statusCommand(p), topCommand(p), inspectCommand(p), benchCommand(p))
	group("Change a cluster", joinCommand(p), leaveCommand(p), removeCommand(p), replicasCommand(p), cancelCommand(p), tokenCommand(p), recoverCommand(p))
	root.AddCommand(versionCommand(p))
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, topic []string) error { // cobra would exit 0 for an unknown one
		_, _, err := root.Find(topic)
		return err
	}
	root.SetVersionTemplate("kvd {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlagError)
	root.SetOut(p.stdout)
	root.SetErr(p.stderr)
	return root
}

func readDecimal(cmd *cobra.Command) {
	settings.Decimal(cmd.Flags())
	for _, child := range cmd.Commands() {
		readDecimal(child)
	}
}

// readSettings checks the environment against every command's settings, since they all share it.
func (p *process) readSettings(cmd *cobra.Command, _ []string) (err error) {
	names := []string{tokenSetting, toTokenSetting}
	for _, sibling := range cmd.Root().Commands() {
		names = append(names, settings.Names(sibling.Flags())...)
	}
	p.unknownVariables, err = settings.Unknown(p.environ, names)
	if err != nil {
		return err
	}
	err = settings.Fill(cmd.Flags(), p.environ)
	p.understood = err == nil
	return err
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, settings.Invalid(invalid.GetFlag(), invalid.GetValue(), invalid.Unwrap()))
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		written := unknown.GetSpecifiedName()
		if letters := unknown.GetSpecifiedShortnames(); letters != "" {
			written, _, _ = strings.Cut(letters, "=") // -data for --data
		}
		if meant, found := settings.Suggest(written, names); found {
			return fmt.Errorf("%w; did you mean --%s?", err, meant)
		}
	}
	return err
}

// argsAsInUse checks the arguments against the command's Use, where [NAME] is optional and [NAME...] any number.
// An empty one is most likely an unset shell variable, and must not select a default.
func argsAsInUse(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	for strings.HasSuffix(cmd.Use, "...]") && len(names) < len(args) {
		names = append(names, names[len(names)-1])
	}
	if len(args) > len(names) {
		return fmt.Errorf("unexpected argument %q; usage: %s", args[len(names)], cmd.UseLine())
	}
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return fmt.Errorf("%s is missing; usage: %s", names[len(args)], cmd.UseLine())
	}
	if i := slices.Index(args, ""); i >= 0 {
		return fmt.Errorf("%s is empty", strings.Trim(names[i], "[]."))
	}
	return nil
}
