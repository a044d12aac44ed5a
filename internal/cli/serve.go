package cli

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/internal/cli/settings"
	"github.com/kvd/kvd/internal/node"
)

// closeTimeout leaves a node its 20 s to drain, and ends before the 30 s after
// which supervisors commonly kill.
const closeTimeout = 28 * time.Second

func serveCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node",
		Long: `Run one node, until it is stopped, leaves its cluster, or its disk fails.

On an empty directory the node founds a cluster of one, or with --join waits for
a peer and joins its cluster. New nodes that all have the same --join list, with
themselves in it, found a cluster together. After that, the same command resumes.
SIGTERM or Ctrl-C drains the requests in progress; the node stays a member.

Each flag is also a variable and a key in the config file: --retry-window beats
KVD_RETRY_WINDOW, which beats retry-window = "1h". A SIZE is like 16MiB or 1GB,
and a TIME like 90s or 5m.`,
		Example: `  # Three nodes on one machine
  export KVD_JOIN=127.0.0.1:8099,127.0.0.1:8199,127.0.0.1:8299
  kvd serve --data a --name a
  kvd serve --data b --name b --http 127.0.0.1:8198 --peer 127.0.0.1:8199
  kvd serve --data c --name c --http 127.0.0.1:8298 --peer 127.0.0.1:8299

  # Take the place of c, whose disk is lost
  kvd serve --data new --credentials creds --peer 10.0.0.4:8099 --join 10.0.0.1:8099 --replace c

  kvd serve --config /etc/kvd.toml`,
		Args: argsAsInUse,
	}
	var cfg kvd.Config
	placeFlags(cmd.Flags(), &cfg)
	tuningFlags(cmd.Flags(), &cfg)
	logger := logFlags(p, cmd.Flags(), "info")
	settings.Declare(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cfg.DataDir == "" {
			return usagef("--data DIR is required; to try kvd without one, run kvd dev")
		}
		if err := refuseZeros(cmd.Flags()); err != nil {
			return err
		}
		for i, peer := range cfg.Join {
			cfg.Join[i] = strings.TrimSpace(peer)
		}
		cfg.Logger = logger()
		endOnlyAsSupervisorsExpect()
		return serve(cmd.Context(), cfg, cmd.Flags())
	}
	return cmd
}

// endOnlyAsSupervisorsExpect closes the ways in which a node could end and not be started
// again. Go's status for a panic is 2, which is ours for a bad setting, so a panic ends
// in SIGABRT instead. And systemd takes death by SIGHUP or SIGPIPE for a clean stop.
func endOnlyAsSupervisorsExpect() {
	debug.SetTraceback("crash")
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
}

func serve(ctx context.Context, cfg kvd.Config, flags *pflag.FlagSet) error {
	n, err := startNode(ctx, cfg)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	warnIfOverruled(cfg, flags, n.State())
	log := cfg.Logger
	if n.PBAddr() != "" {
		log = log.With("pb", n.PBAddr())
	}
	log.Info("serving", "node", n.Name(), "url", n.URL(), "peer", n.PeerAddr())
	select {
	case <-n.Done():
		return n.Err()
	case <-ctx.Done():
		return closeInTime(n.Close)
	}
}

// startNode is kvd.Start, for a caller that also reads the cluster's state.
func startNode(ctx context.Context, cfg kvd.Config) (*node.Node, error) {
	return node.Start(ctx, node.Settings(cfg), node.Machine{})
}

// unlessStopped drops the error of a start that a signal cut short.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
		return nil
	}
	return err
}

// closeInTime gives up on a node that is stuck on its disk; the process then ends around it.
func closeInTime(closeNode func() error) error {
	closed := make(chan error, 1)
	go func() { closed <- closeNode() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTimeout):
		return fmt.Errorf("the node did not stop within %s; its disk may be hanging", closeTimeout)
	}
}
