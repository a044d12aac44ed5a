package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/internal/cli/settings"
	"github.com/kvd/kvd/internal/node"
)

const (
	defaultDevNodes = 3
	maxDevNodes     = 32

	pagePath = "/admin/"
)

func devCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster in one process",
		Long: `Run a whole cluster in one process, until Ctrl-C.

The nodes serve HTTP on consecutive ports, or with port 0 on any free ones, and
likewise Protocol Buffers.
Without --data, everything is kept in a temporary directory and removed at the end.`,
		Example: `  kvd dev
  kvd dev --nodes 5 --http 127.0.0.1:9000
  kvd dev --data ./cluster  # the same command brings it back, with its keys`,
		Args: argsAsInUse,
	}
	flags, cfg := cmd.Flags(), kvd.Config{LowMemory: true}
	nodes := flags.Int("nodes", 0, fmt.Sprintf("run `N` nodes (default: those in --data, or %d)", defaultDevNodes))
	flags.StringVar(&cfg.HTTPAddr, "http", defaultHTTPAddr, "the `HOST:PORT` of the first node")
	flags.StringVar(&cfg.PBAddr, "pb", "", "its `HOST:PORT` for Protocol Buffers (default: port 8087, or any if --http is changed)")
	flags.StringVar(&cfg.DataDir, "data", "", "keep the nodes' data in `DIR`")
	tuningFlags(flags, &cfg)
	logger := logFlags(p, flags, "warn")
	settings.Declare(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.Changed("nodes") && (*nodes < 1 || *nodes > maxDevNodes) {
			return usagef("--nodes must be from 1 to %d, not %d", maxDevNodes, *nodes)
		}
		if err := refuseZeros(flags); err != nil {
			return err
		}
		cfg.Logger = logger()
		ctx := cmd.Context()
		if !signal.Ignored(syscall.SIGHUP) { // closing the terminal must not leave the temporary directory behind
			var release context.CancelFunc
			ctx, release = signal.NotifyContext(ctx, syscall.SIGHUP)
			defer release()
		}
		return p.dev(ctx, cfg, flags, *nodes)
	}
	return cmd
}

func (p *process) dev(ctx context.Context, cfg kvd.Config, flags *pflag.FlagSet, count int) (err error) {
	fate := "The data stays in " + screen.Text(cfg.DataDir) + "."
	if cfg.DataDir == "" {
		cfg.DataDir, err = os.MkdirTemp("", "kvd-dev-")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(cfg.DataDir)) }()
		fate = "That deletes the data; pass --data DIR to keep it."
	}
	cluster := &devCluster{dir: cfg.DataDir}
	defer func() { err = errors.Join(err, cluster.close()) }()
	if err := cluster.start(ctx, cfg, count); err != nil {
		return unlessStopped(ctx, err)
	}
	warnIfOverruled(cfg, flags, cluster.nodes[0].State())
	p.printf("%s\nCtrl-C stops the cluster. %s\n", welcome(cluster.nodes), fate)
	return cluster.watch(ctx, func(name string) { p.printf("%s has left the cluster.\n", name) })
}

func welcome(nodes []*node.Node) string {
	rows := [][]string{{"", "NODE", "URL", "PEER", "PB"}}
	for _, n := range nodes {
		rows = append(rows, []string{"", n.Name(), localURL(n), n.PeerAddr(), n.PBAddr()})
	}
	const path = "/buckets/demo/keys/greeting"
	first, last := localURL(nodes[0]), localURL(nodes[len(nodes)-1])
	return fmt.Sprintf(`A cluster of %s is ready.

%s
Write through one node, read through any:

  curl -X PUT -H 'Content-Type: text/plain' -d hello "%s"
  curl "%s"
  kvd status --url "%s"

The status page is at %s
`, screen.Count(len(nodes), "node"), screen.Table(rows), first+path, last+path, first, first+pagePath)
}

// localURL is a URL that can be pasted even if the node listens on every address.
func localURL(n *node.Node) string {
	host, port, _ := net.SplitHostPort(strings.TrimPrefix(n.URL(), "http://"))
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port)
}
