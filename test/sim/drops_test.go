package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/audit"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	droppedType = "doomed"
	// dropsInARun is about how many there are, repeats included, if none is held up.
	dropsInARun = 11
)

var (
	droppedRegisters = workload.Key{Type: droppedType, Bucket: audit.DroppedPrefix + "registers"}
	droppedSiblings  = workload.Key{Type: droppedType, Bucket: audit.DroppedPrefix + "siblings"}
	droppedCounters  = workload.Key{Bucket: audit.DroppedPrefix + "counters"}

	// droppable holds the paths of what is dropped.
	droppable = []string{
		"/types/" + droppedType, "/types/" + droppedType + "/buckets/" + droppedRegisters.Bucket,
		"/types/" + droppedType + "/buckets/" + droppedSiblings.Bucket, "/buckets/" + droppedCounters.Bucket,
	}
)

// A dropping is a second workload, beside the run's own, on buckets that an operator drops again and again.
// It is nil in a run without drops, and its methods then do nothing.
type dropping struct {
	*world
	run *workload.Run
	// done is closed when the operator has stopped. Only then may others use drops and failure.
	done     chan struct{}
	drops    []history.Drop
	failure  error
	finished bool
}

func (w *world) prepareDrops() error {
	if !w.has(drops) {
		return nil
	}
	via := w.client(w.running()[0])
	_, err := via.Do(w.ended, http.MethodPut, droppable[0]+"/props", `{"props":{"allow_mult":false}}`, workload.Options{Header: http.Header{"Content-Type": {"application/json"}}})
	return errors.Join(err, via.SetProps(w.ended, droppedSiblings, `{"allow_mult":true}`), via.SetProps(w.ended, droppedCounters, `{"allow_mult":true}`))
}

// startDropping takes the run's own workload for its model.
func (w *world) startDropping(cfg workload.Config) *dropping {
	if !w.has(drops) {
		return nil
	}
	cfg.Seed, cfg.Clients, cfg.Pause = ^cfg.Seed, 4, 4*w.length/requests
	cfg.Counting, cfg.CounterBucket, cfg.Collecting, cfg.DialPB = 2, droppedCounters.Bucket, 0, nil
	cfg.Following = nil
	cfg.Mix, cfg.Targets = slices.Concat(cfg.Mix, []workload.Action{workload.Read, workload.ListKeys, workload.FindTerms}), nil
	for _, name := range []string{"k0", "k0", "k0", "k1"} {
		registers, siblings := droppedRegisters, droppedSiblings
		registers.Name, siblings.Name = name, name
		cfg.Targets = append(cfg.Targets, workload.Target{Key: registers, Mode: history.Register}, workload.Target{Key: siblings, Mode: history.Siblings})
	}
	d := &dropping{world: w, run: workload.Start(cfg), done: make(chan struct{})}
	w.all.Go(func() {
		defer close(d.done)
		aim := newDice(w.seed, 73)
		for dice := newDice(w.seed, 41); d.failure == nil && tasks.Sleep(w.calm, dice.upTo(2*w.length/dropsInARun), nil); {
			if dice.chance(0.3) {
				d.repeatLast()
				continue
			}
			if w.has(lateDrops) && w.has(corruption) && aim.chance(0.5) {
				w.rotBeforeDrop()
			} else if w.has(lateDrops) && aim.chance(0.6) {
				w.hush(aim)
			}
			d.failure = d.drop(oneOf(dice, droppable...))
		}
	})
	return d
}

// drop tries until it succeeds, after which no earlier try can take effect.
func (d *dropping) drop(path string) error {
	start := time.Since(d.run.Began)
	for {
		r, err := d.try(path, len(d.drops))
		if err == nil && r.OK() {
			d.drops = append(d.drops, history.Drop{Prefix: path + "/", Start: start, End: time.Since(d.run.Began)})
			return d.ownersKnow()
		}
		if time.Since(d.run.Began) > start+patience || !tasks.Sleep(d.ended, d.timeout/4, nil) {
			return fmt.Errorf("cannot drop %s: %v, %w", path, r, err)
		}
	}
}

// try takes the number of the drop for its idempotency key.
func (d *dropping) try(path string, number int) (workload.Response, error) {
	via, options := d.anyMachine(), workload.Options{IdempotencyKey: fmt.Sprint(number), Query: fmt.Sprint("timeout=", d.timeout.Milliseconds())}
	r, err := d.client(via).Do(d.ended, http.MethodDelete, path, "", options)
	d.journal.note("drop %d, of %s, through %s: %v, %v", number, path, via.Name, r, err)
	return r, err
}

// repeatLast sends the last drop again, which must remove nothing.
func (d *dropping) repeatLast() {
	if last := len(d.drops) - 1; last >= 0 {
		_, _ = d.try(strings.TrimSuffix(d.drops[last].Prefix, "/"), last) // the history shows any effect
	}
}

// ownersKnow demands of a drop that has just been answered that no majority of a partition's owners lacks it.
// It cannot tell if the owners have changed since, or if a node may have gone back in time.
func (d *dropping) ownersKnow() error {
	state := d.newest()
	if ring.Generation(state.Layout()) > state.LastDrop() || slices.ContainsFunc([]fault{oldCopies, falseStarts, blunders}, d.has) {
		return nil
	}
	for p := range ring.Partition(state.Partitions()) {
		owners := state.Placement(p).Owners
		unaware := slices.DeleteFunc(d.running(), func(m *machine) bool {
			n := m.Node()
			return !slices.Contains(owners, n.Hub.Self()) || n.State().LastDrop() >= state.LastDrop()
		})
		if len(unaware) > len(owners)/2 {
			return fmt.Errorf("the drop of epoch %d was answered while %d owners of partition %d lacked it", state.LastDrop(), len(unaware), p)
		}
	}
	return nil
}

func (d *dropping) stop() {
	if d != nil {
		d.run.Stop()
		<-d.done
	}
}

// writeAgain is workload.Run.WriteAgain.
func (d *dropping) writeAgain(key workload.Key) bool {
	return d != nil && d.run.WriteAgain(d.ended, key)
}

// agree is a check that the owners of each key do.
func (d *dropping) agree() error {
	if d == nil {
		return nil
	}
	return d.agreeOn(slices.Concat(d.run.Targets(), d.run.Counters()))()
}

// finish reads every key of a cluster that has healed, once. It then drops them all, and demands their space back.
func (d *dropping) finish() error {
	if d == nil || d.finished {
		return nil
	}
	d.finished = true
	ctx, cancel := context.WithTimeout(d.ended, patience)
	defer cancel()
	if _, err := d.run.Finish(ctx, true); err != nil {
		return err
	}
	return errors.Join(d.failure, d.drop(droppable[0]), d.drop(droppable[len(droppable)-1]), await(d.spaceIsBack))
}

// spaceIsBack leaves out receipts, which go with all others.
func (d *dropping) spaceIsBack() error {
	for _, m := range d.running() {
		for _, row := range m.disk.Load().Keys(nil) {
			if receipt := row[0] == 'd' && row[3] == 1; bytes.IndexByte([]byte("dih"), row[0]) >= 0 && !receipt && bytes.Contains(row, []byte(audit.DroppedPrefix)) {
				return fmt.Errorf("%s still has the row %q of a dropped bucket", m.Name, row)
			}
		}
	}
	return nil
}

// check takes the run's own history, for what it says of the faults.
func (d *dropping) check(own history.History) {
	if d == nil {
		return
	}
	h := d.run.History()
	h.Drops, h.Skewed, h.LostCopies, h.Hurried = d.drops, own.Skewed, own.LostCopies, own.Hurried
	for _, v := range h.Check() {
		d.t.Errorf("%v", v)
		if i := slices.IndexFunc(d.run.Targets(), func(t workload.Target) bool { return t.String() == v.Key }); i >= 0 {
			d.reportKey(h, d.run.Targets()[i])
		}
	}
}
