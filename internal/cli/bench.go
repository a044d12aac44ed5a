package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cli/load"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/internal/cli/settings"
)

const (
	// benchBucket has no flag, so that no slip can overwrite real keys.
	benchBucket = "kvd-bench"

	maxBenchClients    = 10_000
	maxBenchRate       = 10_000_000
	maxBenchValueBytes = 1 << 30
	// maxBenchBatchBytes leaves room for base64 and the rest of the JSON.
	maxBenchBatchBytes = api.MaxBatchBytes / 2

	// The first writes go in a few batches at a time, which a small cluster can take.
	fillClients, fillBatchKeys, fillBatchBytes = 4, 100, 1 << 20
)

type bench struct {
	endpoint  endpoint
	plan      load.Plan
	valueSize settings.Size
	reads     int
	asJSON    bool
}

type benchResult struct {
	Bucket string `json:"bucket"`
	load.Report
}

func benchCommand(p *process) *cobra.Command {
	b := &bench{valueSize: 1 << 10}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a cluster's throughput and latency",
		Long: `Put a load on the nodes at --url, and print its throughput and latency.

It writes only to the bucket ` + benchBucket + `, and leaves its keys there.

Without --rate, each client sends its next request as soon as it has an answer.
With it, latency counts from when a request was due, so a stall cannot hide.
The exit status is 1 if any request fails.`,
		Example: `  kvd bench --url 10.0.0.1:8098,10.0.0.2:8098,10.0.0.3:8098
  kvd bench --reads 0 --batch 100 --clients 8            # bulk writes
  kvd bench --reads 90 --zipf --rate 2000 --duration 1m  # latency at a given load
  kvd bench --value-size 64KiB --json | jq .puts.p99_ms`,
		Args: argsAsInUse,
		RunE: func(cmd *cobra.Command, _ []string) error { return b.run(cmd.Context(), p) },
	}
	flags := cmd.Flags()
	b.endpoint.define(flags, "the `URL[,URL]` of the nodes to spread the clients over")
	flags.IntVar(&b.plan.Clients, "clients", 64, "run `N` clients, each with one request at a time")
	flags.IntVar(&b.plan.Keys, "keys", 10_000, "use `N` different keys")
	flags.Var(&b.valueSize, "value-size", "the `SIZE` of each value")
	flags.IntVar(&b.reads, "reads", 50, "the `PERCENT` of requests that are gets; the rest are puts")
	flags.BoolVar(&b.plan.Zipf, "zipf", false, "make a few keys far more popular than the rest (default: all alike)")
	flags.IntVar(&b.plan.Batch, "batch", 1, "put `N` keys in each request")
	flags.Float64Var(&b.plan.Rate, "rate", 0, "start `N` requests a second in all (default: as many as the cluster takes)")
	flags.DurationVar(&b.plan.Duration, "duration", 10*time.Second, "the `TIME` for which to start requests")
	flags.BoolVar(&b.asJSON, "json", false, "print the result as JSON")
	return cmd
}

// completePlan checks the flags, and adds those that a plan holds in another form.
func (b *bench) completePlan() error {
	switch plan := b.plan; {
	case plan.Clients < 1 || plan.Clients > maxBenchClients:
		return usagef("--clients must be from 1 to %d", maxBenchClients)
	case plan.Keys < 1:
		return usagef("--keys must be at least 1")
	case b.valueSize > maxBenchValueBytes:
		return usagef("--value-size must be at most %s", settings.Size(maxBenchValueBytes))
	case b.reads < 0 || b.reads > 100:
		return usagef("--reads must be a percentage from 0 to 100")
	case plan.Batch < 1 || plan.Batch > api.MaxBatchOps:
		return usagef("--batch must be from 1 to %d", api.MaxBatchOps)
	case plan.Batch > 1 && int64(plan.Batch)*int64(b.valueSize) > maxBenchBatchBytes:
		return usagef("--batch times --value-size must be at most %s", settings.Size(maxBenchBatchBytes))
	case !(plan.Rate >= 0 && plan.Rate <= maxBenchRate): // written this way to refuse NaN too
		return usagef("--rate must be a number of requests a second up to %d, or 0 for no limit", maxBenchRate)
	case plan.Duration <= 0:
		return usagef("--duration must be positive")
	}
	b.plan.ValueBytes, b.plan.Reads = int(b.valueSize), float64(b.reads)/100
	return nil
}

func (b *bench) run(ctx context.Context, p *process) error {
	if err := b.completePlan(); err != nil {
		return err
	}
	cfg, err := b.endpoint.resolve(p)
	if err != nil {
		return err
	}
	cfg.URLs, err = workingNodes(ctx, p, cfg)
	store := load.NewHTTP(load.Target{URLs: cfg.URLs, Bucket: benchBucket, Token: cfg.Token, TLS: cfg.TLS}, b.plan.Clients)
	defer store.Close()
	if err == nil {
		err = b.fill(ctx, p, store)
	}
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if err != nil {
		return err
	}
	p.notef("Running %s against %s for %s.", screen.Count(b.plan.Clients, "client"), screen.Count(min(len(cfg.URLs), b.plan.Clients), "node"), b.plan.Duration)
	report := load.Run(ctx, store, b.plan)
	if err := b.print(p, report); err != nil {
		return err
	}
	if failed := report.Gets.Failed + report.Puts.Failed; failed > 0 {
		return fmt.Errorf("%s failed, such as: %s", screen.Count(failed, "request"), cmp.Or(report.Puts.FirstError, report.Gets.FirstError))
	}
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return nil
}

// workingNodes tries every node alone, since a load does not move on from one that fails. It leaves
// out those that are down. Any other failure, such as a token's, would be the same on all.
func workingNodes(ctx context.Context, p *process, cfg client.Config) (working []string, err error) {
	var down []error
	for _, url := range cfg.URLs {
		c, err := client.New(client.Config{URLs: []string{url}, Token: cfg.Token, TLS: cfg.TLS, RetryFor: briefRetry})
		if err != nil {
			return nil, err
		}
		_, err = c.Props(ctx, client.Bucket{Name: benchBucket})
		c.Close()
		switch failed, ok := errors.AsType[*client.Error](err); {
		case err == nil:
			working = append(working, url)
		case ctx.Err() == nil && ok && (failed.Status == 0 || failover.Transient(failed.Status)):
			down = append(down, err)
		default:
			return nil, advise(cfg, err)
		}
	}
	if len(working) == 0 {
		return nil, advise(cfg, errors.Join(down...))
	}
	for _, err := range down {
		p.notef("Leaving out a node: %s", screen.Text(err.Error()))
	}
	return working, nil
}

// fill writes every key, so that no get misses and every put replaces a value.
func (b *bench) fill(ctx context.Context, p *process, store load.Store) error {
	plan := b.plan
	plan.Clients, plan.Batch = fillClients, min(fillBatchKeys, max(1, fillBatchBytes/max(1, plan.ValueBytes)))
	p.notef("Writing %s of %s to the bucket %s.", screen.Count(plan.Keys, "key"), screen.Bytes(int64(plan.ValueBytes)), benchBucket)
	meter := newKeyMeter(p, isTerminal(p.stderr))
	meter.Stage("Writing", int64(plan.Keys))
	defer meter.close()
	if err := load.Fill(ctx, &meteredStore{Store: store, meter: meter}, plan, 0); err != nil {
		return fmt.Errorf("cannot write the keys: %w", err)
	}
	return nil
}

type meteredStore struct {
	load.Store
	mu    sync.Mutex
	meter *keyMeter
}

func (s *meteredStore) Put(ctx context.Context, client int, keys []string, values [][]byte) error {
	if err := s.Store.Put(ctx, client, keys, values); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.meter.Advance(len(keys))
	return nil
}

func (b *bench) print(p *process, report load.Report) error {
	if b.asJSON {
		return printJSON(p, benchResult{benchBucket, report})
	}
	p.printf("%s", describeLoad(report))
	return nil
}

func describeLoad(report load.Report) string {
	rows := [][]string{strings.Fields("OP REQUESTS FAILED KEYS/S P50 P90 P99 P99.9 MAX")}
	add := func(op string, f load.Figures) {
		if f.Requests == 0 {
			return
		}
		row := []string{op, humanize.Comma(f.Requests), humanize.Comma(f.Failed), humanize.CommafWithDigits(f.KeysPerSecond, 1)}
		for _, ms := range []float64{f.P50, f.P90, f.P99, f.P999, f.Max} {
			row = append(row, fmt.Sprintf("%.2fms", ms))
		}
		rows = append(rows, row)
	}
	add("get", report.Gets)
	add("put", report.Puts)
	text := screen.Table(rows)
	if report.Unsent > 0 {
		text += fmt.Sprintf("\nThe rate fell short by %s, for which no client was free in time.\n", screen.Count(report.Unsent, "request"))
	}
	return text
}
