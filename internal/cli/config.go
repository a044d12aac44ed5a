package cli

import (
	"log/slog"
	"slices"

	"github.com/spf13/pflag"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/internal/cli/settings"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/ring"
)

const (
	defaultHTTPAddr = "127.0.0.1:8098"
	defaultPeerAddr = "127.0.0.1:8099"
)

// placeFlags are the settings that differ from node to node.
func placeFlags(flags *pflag.FlagSet, cfg *kvd.Config) {
	flags.StringVar(&cfg.DataDir, "data", "", "the `DIR` that holds the node's identity and data (required)")
	flags.StringVar(&cfg.Name, "name", "", "the node's `NAME` (default: as before, or one made from its ID)")
	flags.StringVar(&cfg.HTTPAddr, "http", defaultHTTPAddr, "the `HOST:PORT` that clients connect to")
	flags.StringVar(&cfg.PBAddr, "pb", "", "the `HOST:PORT` for Riak's Protocol Buffers clients (default: none)")
	flags.StringVar(&cfg.PeerAddr, "peer", defaultPeerAddr, "the `HOST:PORT` that other nodes connect to")
	flags.StringVar(&cfg.Advertise, "advertise", "", "the `HOST:PORT` at which they reach it, if not --peer")
	flags.StringVar(&cfg.Credentials, "credentials", "", "the `DIR` of certificates and tokens; without it, the node listens only on loopback")
	flags.BoolVar(&cfg.Insecure, "insecure", false, "listen anywhere without credentials, or with only some")
	flags.StringSliceVar(&cfg.Join, "join", nil, "the peer addresses `PEER[,PEER]` of the cluster to join")
	flags.StringVar(&cfg.Replace, "replace", "", "the `NAME` of a dead member whose place this new node takes")
	flags.StringVar(&cfg.Zone, "zone", "", "the `ZONE`, such as a rack, that it may fail with (default: as before)")
	flags.IntVar(&cfg.Weight, "weight", 0, "its share `N` of the data, relative to others' (default: as before, or 1)")
}

// tuningFlags are the settings that the nodes of a cluster usually have in common.
func tuningFlags(flags *pflag.FlagSet, cfg *kvd.Config) {
	size := func(field *int64, name string, usual int64, usage string) {
		*field = usual
		flags.Var((*settings.Size)(field), name, usage)
	}
	flags.IntVar(&cfg.Replicas, "replicas", node.DefaultReplicas, "a new cluster keeps `N` copies of each key")
	flags.IntVar(&cfg.Partitions, "partitions", node.DefaultPartitions, "a new cluster moves its data in `N` pieces")
	flags.DurationVar(&cfg.RetryWindow, "retry-window", node.DefaultRetryWindow, "the `TIME` for which a repeated Idempotency-Key is recognised")
	flags.DurationVar(&cfg.SweepInterval, "sweep-interval", node.DefaultSweepInterval, "the `TIME` between looks for what may be forgotten")
	size(&cfg.MaxValueBytes, "max-value-bytes", node.DefaultMaxValueBytes, "the largest `SIZE` of a value")
	flags.IntVar(&cfg.MaxSiblings, "max-siblings", node.DefaultMaxSiblings, "writes may give a key up to `N` siblings")
	size(&cfg.MaxSiblingBytes, "max-sibling-bytes", node.DefaultMaxSiblingBytes, "the largest `SIZE` of a key's siblings together")
	size(&cfg.MaxHintBytes, "max-hint-bytes", node.DefaultMaxHintBytes, "the `SIZE` of what a node keeps for unreachable owners")
	size(&cfg.TransferRate, "transfer-rate", 0, "the `SIZE` a node may fetch per second for moves and repair (default: no limit)")
	flags.BoolVar(&cfg.LowMemory, "low-memory", cfg.LowMemory, "use small tables and caches, which slows writes to large data sets")
	flags.String(settings.FileFlag, "", "a TOML `FILE` of settings, named as these flags are")
}

// refuseZeros catches what kvd.Config would take for "the default": whoever
// writes --sweep-interval 0 or --weight 0 means something else.
func refuseZeros(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		value := f.Value.String()
		zero := value == "" || f.Value.Type() != "string" && slices.Contains([]string{"0", "0s"}, value)
		if f.Changed && zero && (value != f.DefValue || f.Name == "weight") {
			err = usagef("%s cannot be %q; leave it out for the default", f.Name, value)
		}
	})
	return err
}

// warnIfOverruled warns of settings that differ from the cluster's, and count only at its founding.
// That is no error, because a node must still start with its old settings after kvd replicas.
func warnIfOverruled(cfg kvd.Config, flags *pflag.FlagSet, state *ring.State) {
	if flags.Changed("replicas") && cfg.Replicas != state.Replicas() {
		cfg.Logger.Warn("ignoring --replicas, since the cluster exists; change it with kvd replicas", "setting", cfg.Replicas, "cluster", state.Replicas())
	}
	if flags.Changed("partitions") && cfg.Partitions != state.Partitions() {
		cfg.Logger.Warn("ignoring --partitions, which was fixed when the cluster was founded", "setting", cfg.Partitions, "cluster", state.Partitions())
	}
}

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

// logFlags returns what makes the logger, once the flags have their values.
func logFlags(p *process, flags *pflag.FlagSet, usualLevel string) func() *slog.Logger {
	level := settings.Choice{Word: usualLevel, Of: []string{"debug", "info", "warn", "error"}}
	format := settings.Choice{Word: "text", Of: []string{"text", "json"}}
	flags.Var(&level, "log-level", "the lowest `LEVEL` to log: debug, info, warn or error")
	flags.Var(&format, "log-format", "the log's `FORMAT`: text or json")
	return func() *slog.Logger {
		options := &slog.HandlerOptions{Level: logLevels[level.Word]}
		log := slog.New(slog.NewTextHandler(p.stderr, options))
		if format.Word == "json" {
			log = slog.New(slog.NewJSONHandler(p.stderr, options))
			p.jsonLog = log
		}
		if len(p.unknownVariables) > 0 {
			log.Warn("ignoring environment variables that are not settings", "names", p.unknownVariables)
		}
		return log
	}
}
