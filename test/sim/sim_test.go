package sim

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	handful = 16
	// longRun is the number of seeds from which every rare path must have run. The rarest takes about one seed in 70.
	longRun = 1000
)

var (
	seedCount = flag.Uint64("seeds", handful, "how many seeds to run")
	firstSeed = flag.Uint64("from", 1, "the first seed")
	onlySeed  = flag.Uint64("seed", 0, "run only this seed")
)

func TestPromisesHoldUnderRandomFaults(t *testing.T) {
	first, count := *firstSeed, *seedCount
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	}
	// The heap is a few megabytes, so at the usual pace the collector would hardly rest.
	defer debug.SetGCPercent(debug.SetGCPercent(300))
	total := newTally()
	t.Cleanup(func() {
		t.Log(total)
		for _, p := range rarePaths {
			if total.runs >= longRun && total.times[p] == 0 {
				t.Errorf("no run took the path %q, so nothing is known about it", p)
			}
		}
	})
	// A pool, not t.Parallel: seeds then start in order, and -failfast can stop them.
	var pool errgroup.Group
	pool.SetLimit(runtime.GOMAXPROCS(0))
	for seed := first; seed < first+count; seed++ {
		pool.Go(func() error {
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { simulate(t, newScenario(seed), total) })
				if newDice(seed, 60).chance(walking) {
					synctest.Test(t, func(t *testing.T) { takeWalk(t, seed) })
				}
			})
			return nil
		})
	}
	_ = pool.Wait() // the subtests report
}

func simulate(t *testing.T, s scenario, total *tally) {
	// net/http lingers for half a second on a connection whose request it has not read whole.
	t.Cleanup(func() { time.Sleep(time.Second) })
	w := newWorld(t, s)
	defer w.close()
	h := w.play(s.workload(), w.injectFaults)
	total.add(h, countCopies(w.journal.String(), pathsIn(w.net.sent())))
	if t.Failed() {
		w.t.Logf("%v\nrepeat it with: go test ./test/sim -seed %d -count 20\n%v", s, s.seed, w.journal)
		file, err := w.t.save(s.seed)
		t.Log("this output is kept in", file, err)
	}
}

// play runs the workload for as long as trouble takes, heals the cluster, and checks all that is promised.
func (w *world) play(cfg workload.Config, trouble func()) history.History {
	if err := w.prepare(); err != nil {
		w.t.Errorf("%v", err)
		return history.History{}
	}
	if err := w.startMirrors(cfg.Following); err != nil {
		w.t.Errorf("a mirror cannot begin: %v", err)
	}
	w.journal.restart()
	w.cluster.Net.Intercept(w.net.carry)
	cfg.HTTP, cfg.URLs = w.cluster.HTTP, w.cluster.URLs
	if w.usesPB() {
		cfg.DialPB = w.dialPB
	}
	w.turnOnFeeds(cfg.Following)
	run := workload.Start(cfg)
	w.dropping = w.startDropping(cfg)
	trouble()
	w.heal()
	run.Stop()
	w.dropping.stop()

	targets, healed := run.Targets(), time.Since(run.Began)
	err := w.recoverFully(run, targets)
	w.checkRestarts(run.Restarts(), healed)
	h := run.History()
	h.Skewed, h.LostCopies, h.Hurried = w.has(skew) || w.jumper != nil, w.lostCopies, healed
	w.dropping.check(h)
	for _, v := range slices.Concat(h.Check(), w.audit.Check(h, run.Began)) {
		w.t.Errorf("%v", v)
		if i := slices.IndexFunc(targets, func(t workload.Target) bool { return t.String() == v.Key }); i >= 0 {
			w.reportKey(h, targets[i])
		}
	}
	if err != nil {
		w.t.Errorf("%v", err)
		w.reportStatus()
	}
	if d, ok := errors.AsType[disagreement](err); ok {
		w.reportKey(h, d.target)
	}
	return h
}

func (w *world) prepare() error {
	if err := await(w.settled); err != nil {
		return err
	}
	keepSiblings := func(bucket string) error {
		return w.client(w.running()[0]).SetProps(w.ended, workload.Key{Bucket: bucket}, `{"allow_mult":true}`)
	}
	err := errors.Join(keepSiblings(siblingBucket), w.prepareDrops())
	if w.has(counters) {
		err = errors.Join(err, keepSiblings(workload.CounterBucket))
	}
	for _, key := range workload.Sets {
		if w.has(sets) {
			err = errors.Join(err, w.client(w.running()[0]).CreateType(w.ended, key.Type))
		}
	}
	return err
}

// recoverFully demands progress of a healed cluster. It reads every key before
// and after the last forgetting, which must change nothing.
func (w *world) recoverFully(run *workload.Run, targets []workload.Target) error {
	hints := w.none("hints", func(s admin.Status) int64 { return s.Hints })
	tombstones := w.none("tombstones", func(s admin.Status) int64 { return s.Tombstones })
	receipts := w.none("receipts", func(s admin.Status) int64 { return s.Receipts })
	agree, lost := w.agreeOn(slices.Concat(targets, run.Counters(), run.Sets())), w.writeLostKeys(run)
	for _, checks := range [][]func() error{
		{lost, w.settled, hints, agree, w.agreeOnState, w.dropping.agree, w.mirrors.exact},
		{w.hurryClocks, lost, w.settled, hints, tombstones, receipts, agree},
	} {
		if err := await(checks...); err != nil {
			return err
		}
		w.mirrors.stop()
		ctx, cancel := context.WithTimeout(w.ended, patience)
		_, err := run.Finish(ctx, true)
		cancel()
		if err := errors.Join(err, w.dropping.finish()); err != nil {
			return err
		}
	}
	return errors.Join(await(w.serveLargeValue), w.loseRow(targets), await(w.countsAddUp))
}

func (w *world) reportStatus() {
	for _, m := range w.running() {
		status, err := m.Node().Status(w.ended)
		w.t.Logf("%s: %+v, move %+v, %v", m.Name, status, status.Move, err)
	}
}
