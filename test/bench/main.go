// Command bench measures kvd beside etcd, NATS and a server that stores nothing, and
// measures kvd under strain and as its data grows. It needs Linux, and a machine
// that is doing nothing else. docs/performance.md has the method and the figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/cli/load"
)

// A lab is what all experiments share.
type lab struct {
	dir, kvd, etcd, nats string
	duration             time.Duration
	manyKeys, watchers   int
	results              results
}

type experiment struct {
	name string
	run  func(*lab, context.Context) error
	// once is for one that takes minutes.
	once bool
	// etcd says that it runs etcd.
	etcd bool
}

var experiments = []experiment{
	{name: "etcd", run: (*lab).measureEtcd, etcd: true},
	{name: "kvd", run: (*lab).measureKvd},
	{name: "nats", run: (*lab).measureNATS},
	{name: "ceiling", run: (*lab).measureCeiling},
	{name: "freeze", run: (*lab).measureFreeze, etcd: true},
	{name: "conditions", run: (*lab).measureConditions, etcd: true},
	{name: "counter", run: (*lab).measureCounter, once: true},
	{name: "handoff", run: (*lab).measureHandoff},
	{name: "strain", run: (*lab).measureStrain},
	{name: "growth", run: (*lab).measureGrowth, once: true},
	{name: "feed-latency", run: (*lab).measureFeedLatency, etcd: true},
	{name: "feed-puts", run: (*lab).measureFeedPuts, etcd: true},
	{name: "feed-repeats", run: (*lab).measureFeedRepeats},
	{name: "feed-join", run: (*lab).measureFeedJoin, once: true},
	{name: "feed-idle", run: (*lab).measureFeedIdle, once: true, etcd: true},
	{name: "feed-step", run: (*lab).measureFeedStep, once: true},
}

// isNamed reports whether a name is the experiment's own, or that of its family.
func (e experiment) isNamed(name string) bool {
	return e.name == name || strings.HasPrefix(e.name, name+"-")
}

func main() {
	l := &lab{}
	only := flag.String("only", "etcd,kvd,nats,ceiling,freeze,conditions,counter,handoff,strain,growth,feed",
		"the experiments to run; feed stands for feed-latency, feed-puts, feed-repeats, feed-join, feed-idle and feed-step")
	rounds := flag.Int("rounds", 3, "how often to run them, in turn")
	flag.DurationVar(&l.duration, "duration", 5*time.Second, "how long each workload runs, or half that if its name ends in -1")
	flag.IntVar(&l.manyKeys, "keys", 1_000_000, "how far the data grows")
	flag.IntVar(&l.watchers, "watchers", 1000, "how many idle watchers feed-idle has")
	chosen := flag.String("run", "", fmt.Sprintf("in place of the experiments, run only these `workloads` of kvd, with commas between.\n"+
		"-1 means one client, r1 means r=1, and large 4 MiB. go is the Go client, and careful is plain HTTP that\n"+
		"sends an Idempotency-Key and keeps what it gets.\n%s", allWorkloads()))
	builds := flag.String("kvd", "", "the kvd `binary` to measure, in place of a build of this tree.\n"+
		"With -run it may be several, with commas between: they take turns, and are compared with the first")
	profiles := flag.String("profiles", "", "with -run, leave CPU profiles of one node and of the load generator for each binary and workload in this `directory`")
	ceiling := flag.String("serve", "", "only be the server that stores nothing, at this `address`")
	flag.Parse()
	log.SetFlags(log.Ltime)
	if *ceiling != "" {
		log.Fatal(serveNothing(*ceiling))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := l.within(ctx, *builds, func() (err error) {
		if *chosen == "" {
			return l.run(ctx, strings.Split(*only, ","), *rounds)
		}
		t := trial{builds: strings.Split(l.kvd, ","), profiles: *profiles}
		if t.workloads, err = parseWorkloads(*chosen); err != nil {
			return err
		}
		return l.try(ctx, t, *rounds)
	})
	stop()
	l.results.print(os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
}

// within calls f while the lab has a directory and a kvd, which it builds unless one is given.
func (l *lab) within(ctx context.Context, kvd string, f func() error) (err error) {
	if l.dir, err = os.MkdirTemp("", "kvd-bench-"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(l.dir) }()
	if l.kvd = kvd; kvd == "" {
		log.Print("building")
		l.kvd = filepath.Join(l.dir, "kvd")
		if _, err := output(ctx, "go", "build", "-C", "../..", "-o", l.kvd, "./cmd/kvd"); err != nil {
			return err
		}
	}
	return f()
}

func (l *lab) run(ctx context.Context, names []string, rounds int) (err error) {
	for _, name := range names {
		if !slices.ContainsFunc(experiments, func(e experiment) bool { return e.isNamed(name) }) {
			return fmt.Errorf("there is no experiment %q; see -help", name)
		}
	}
	chosen := slices.DeleteFunc(slices.Clone(experiments), func(e experiment) bool { return !slices.ContainsFunc(names, e.isNamed) })
	defer l.relate()
	if slices.ContainsFunc(chosen, func(e experiment) bool { return e.etcd }) {
		if l.etcd, err = output(ctx, "go", "tool", "-n", "go.etcd.io/etcd/server/v3"); err != nil {
			return err
		}
	}
	if slices.Contains(names, "nats") {
		if l.nats, err = output(ctx, "go", "tool", "-n", "github.com/nats-io/nats-server/v2"); err != nil {
			return err
		}
	}
	for round := range rounds {
		for _, e := range chosen {
			if e.once && round < rounds-1 {
				continue
			}
			log.Printf("round %d: %s", round+1, e.name)
			start, stolen := time.Now(), stolenSeconds()
			if err := e.run(l, ctx); err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
			l.results.add("taken by the host", "during "+e.name, "% of CPU",
				100*(stolenSeconds()-stolen)/time.Since(start).Seconds()/float64(runtime.NumCPU()))
		}
	}
	return nil
}

func output(ctx context.Context, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// usual is the plan that every workload varies.
func (l *lab) usual() load.Plan {
	return load.Plan{Clients: 64, Keys: 10_000, ValueBytes: 1 << 10, Batch: 1, Duration: l.duration}
}
