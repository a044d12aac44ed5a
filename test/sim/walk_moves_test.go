package sim

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// bustle is work without any fault, after which a reader may be replaced.
func (w *walk) bustle() {
	for range 3 {
		w.writeSome()
		oneOf(w.dice, w.readers...).step(w.anyNode())
	}
	w.readers[0] = w.newReader()
}

// idle leaves the readers with a backlog, for less than the brief retention or for more.
func (w *walk) idle() {
	w.review(0.7)
	w.writeSome()
	w.spread()
	w.Pass(oneOf(w.dice, walkSweep, briefRetention/2, briefRetention+6*walkSweep))
	if w.dice.chance(0.3) {
		w.retain()
	}
}

// trail keeps a reader one change behind for longer than the brief retention. It must not be refused for that.
func (w *walk) trail() {
	const pause = 200 * time.Millisecond
	r, keys := w.newReader(), []string{w.newKey("a"), w.newKey("a"), w.newKey("a")}
	r.limit = 1
	r.catchUp()
	w.put(w.anyNode(), keys[2], false)
	for i := range int(2 * briefRetention / pause) {
		w.put(w.anyNode(), keys[i%len(keys)], false)
		w.Pass(pause)
		before := w.keys[keys[(i+2)%len(keys)]]
		if r.step(w.anyNode()); r.copy[keys[(i+2)%len(keys)]] == before.last {
			r.current = before.written // it has all that came before that write
		}
	}
}

// vigil has a reader wait, perhaps while the other nodes restart. A write must then wake it.
func (w *walk) vigil() {
	const wakesIn, reconnectsIn = 2 * time.Second, 3 * time.Second
	r, key, via := w.newReader(), w.newKey("a"), w.anyNode()
	if others := w.Others(key); len(others) > 0 {
		via = others[0] // its own log cannot tell it
	}
	r.catchUp()
	unswept := w.Hold(stage.Exchanges()) // after each sweep it would ask again
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = w.Client(via).Changes(w.t.Context(), walked, r.cursor, "wait=25&prefix="+r.prefix) // any answer ends the wait
	}()
	w.Pass(walkSweep)
	for _, i := range w.Owners(key) {
		if i != via && !slices.Contains(w.Owners(key), via) {
			w.journal.note("n%d restarts while a reader waits at n%d", i, via)
			w.Restart(i)
			w.Pass(reconnectsIn)
		}
	}
	if w.put(w.anyNode(), key, false) {
		select {
		case <-answered:
		case <-time.After(wakesIn):
			w.t.Fatalf("a reader still waits at n%d, %s after the write of %s was acknowledged", via, wakesIn, key)
		}
	}
	<-answered
	unswept.Release()
	w.spread()
}

// retain changes the retention.
func (w *walk) retain() {
	w.retention = briefRetention + ampleRetention - w.retention
	w.setProps(fmt.Sprintf(`{"changes_retention":%.0f}`, w.retention.Seconds()))
	for _, r := range w.readers {
		r.retention = min(r.retention, w.retention)
	}
}

// turnOn gives a feed to a bucket that has keys, and looks at the logs while they are being filled.
func (w *walk) turnOn() {
	w.writeSome()
	w.Pass(2 * usualSync)
	w.setProps(fmt.Sprintf(`{"changes":true,"changes_retention":%.0f}`, w.retention.Seconds()))
	w.checkLogs()
}

func (w *walk) toggle() {
	w.setProps(`{"changes":false}`)
	w.doom("the feed was turned off")
	w.turnOn()
}

func (w *walk) doom(cause string) {
	for _, r := range w.readers {
		if r.hasCursor() {
			r.doomed = cause
		}
	}
}

func (w *walk) drop() {
	w.spread()
	via := w.anyNode()
	r, err := w.Client(via).Do(w.t.Context(), http.MethodDelete, "/buckets/"+walked.Bucket, "", workload.Options{})
	if w.journal.note("the bucket is dropped"); err != nil || !r.OK() {
		w.t.Fatalf("cannot drop the bucket: %v, %v", r, err)
	}
	if n, sure := w.clusterCount(via); sure && n != (wire.Count{}) {
		w.t.Fatalf("the bucket has been dropped, and counts %+v", n)
	}
	w.announce(via)
	w.doom("the bucket was dropped")
	for _, f := range w.keys {
		*f = fate{}
	}
	w.Until("the bucket's rows are gone", func() bool {
		return !slices.ContainsFunc(w.names, func(name string) bool { return len(w.Storers(name)) > 0 })
	})
	w.spread()
}

// changeMode lets the bucket keep siblings for a moment, in which nothing is written.
func (w *walk) changeMode() {
	r := w.newReader()
	r.catchUp()
	w.setProps(`{"allow_mult":true}`)
	r.doomed = "the bucket began to keep siblings"
	r.step(w.anyNode())
	w.setProps(`{"allow_mult":false}`)
}

// replace has a new machine take the place of a member.
func (w *walk) replace() {
	w.writeSome()
	old := w.anyNode()
	w.journal.note("n%d is replaced by n%d", old, w.Size())
	w.Add()
	w.slowDisks()
	w.Leave(old)
	w.Until("the member stops", func() bool { return !w.Machine(old).Running() })
	w.spread()
}

// uncount gives a node a directory from before there were counts, and cuts its power as soon as it has begun to keep them.
func (w *walk) uncount() {
	w.writeSome()
	victim := w.anyNode()
	disk := w.Machine(victim).Disk
	w.journal.note("n%d has no counts", victim)
	w.Crash(victim)
	for _, row := range slices.Concat(disk.Keys([]byte{'u'}), disk.Keys([]byte{'U'})) {
		disk.Lose(row)
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	var power sync.WaitGroup
	power.Go(func() {
		for len(disk.Keys([]byte{'U'})) == 0 && ctx.Err() == nil {
			tasks.Sleep(ctx, fastestSync/2, nil)
		}
		disk.Crash()
		cancel()
	})
	err := w.TryStart(ctx, victim)
	cancel()
	if power.Wait(); err == nil {
		w.Crash(victim)
	}
	w.Start(victim)
	w.checkCounts()
	w.spread()
}

// swell is a walk's last move. A node misses that some values grow large, so its log understates them. An answer must be bounded even so.
func (w *walk) swell() {
	const keys, size, bound = 7, 3 << 19, 8<<20 + 3<<19
	r, victim := w.newReader(), w.anyNode()
	r.catchUp()
	for i := range keys {
		w.Put(w.anyNode(), fmt.Sprint("a-grows", i), "small", stage.ByAll)
	}
	w.Hold(stage.Exchanges())
	w.Hold(stage.Any[*wire.Store]().To(victim))
	via := oneOf(w.dice, slices.DeleteFunc(w.Running(), func(i int) bool { return i == victim })...)
	for i := range 2 * keys {
		w.Put(via, fmt.Sprint("a-between", i), "small")
	}
	for i := range keys {
		w.Put(via, fmt.Sprint("a-grows", i), strings.Repeat("x", size))
	}
	w.Pass(walkSweep)
	answer, err := w.Client(via).Do(w.t.Context(), http.MethodGet, "/buckets/"+walked.Bucket+"/changes", "",
		workload.Options{Query: fmt.Sprintf("since=%s&prefix=%s&max_results=%d", r.cursor, r.prefix, 2*keys)})
	if err != nil || len(answer.Body) > bound {
		w.t.Fatalf("an answer has %d bytes: %v", len(answer.Body), err)
	}
}

// recount rots a node's counts, so that it counts anew while many keys are being made.
func (w *walk) recount() {
	w.writeSome()
	victim := w.anyNode()
	w.journal.note("the counts of n%d rot", victim)
	w.Crash(victim)
	w.Machine(victim).Disk.Corrupt(func(key []byte) bool { return key[0] == 'u' })
	w.Start(victim)
	w.spread()
	var writers sync.WaitGroup
	for range 12 {
		key, via, delay := w.newKey("b"), w.anyNode(), w.dice.upTo(6*usualSync)
		value := w.nextValue(key)
		w.keys[key].unsure = []string{value}
		writers.Go(func() {
			time.Sleep(delay)
			w.TryPut(via, key, value)
		})
	}
	writers.Wait()
	w.Pass(walkSweep)
	w.checkCounts()
	w.spread()
}
