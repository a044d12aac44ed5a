package sim

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	// walking is the share of seeds that take a walk after their run.
	walking      = 0.5
	movesInAWalk = 5
	walkSweep    = 250 * time.Millisecond
	// A walk can outlast the brief retention, and never the ample one.
	briefRetention, ampleRetention = 2 * time.Second, time.Hour
	// keysInAWalk bounds those that it writes one by one.
	keysInAWalk = 10
)

var (
	walked      = workload.Key{Bucket: "stage"}
	walkedScope = ring.Scope{Bucket: walked.Bucket}
)

// A walk is a random sequence of moves on a cluster of its own, with one bucket of registers that has a feed.
//
// Among a run's many clients and faults almost any answer of a feed has an excuse, and a key is soon written again.
// A walk does one thing at a time. So it knows what each reader is owed, and what each log and count must be.
type walk struct {
	*stage.Stage
	t       *testing.T
	dice    *dice
	journal *journal
	wiretap wiretap

	keys      map[string]*fate
	names     []string
	writes    int
	retention time.Duration
	readers   []*reader
	copier    copier
}

// A fate is what a key may hold. The empty value stands for none.
type fate struct {
	// sure is what a majority has acknowledged, and unsure what may have replaced it.
	sure   string
	unsure []string
	// last is the value of the latest write, which began at written.
	last    string
	written time.Time
}

func (f *fate) possible() []string { return append([]string{f.sure}, f.unsure...) }

// moves has each as often as its weight. All begin and end with a cluster that is whole.
var moves = slices.Concat(slices.Repeat([]func(*walk){(*walk).spell}, 9), []func(*walk){
	(*walk).bustle, (*walk).bustle, (*walk).idle, (*walk).idle, (*walk).trail, (*walk).vigil, (*walk).retain, (*walk).toggle,
	(*walk).drop, (*walk).changeMode, (*walk).replace, (*walk).mirror, (*walk).recount, (*walk).uncount, (*walk).mirror,
})

func takeWalk(t *testing.T, seed uint64) {
	t.Cleanup(func() { time.Sleep(time.Second) }) // for net/http, as in a run
	d := newDice(seed, 61)
	w := &walk{t: t, dice: d, journal: &journal{zero: time.Now()}, keys: map[string]*fate{}}
	w.wiretap.t, w.copier.w = t, w
	partitions := oneOf(d, 1, 1, 2)
	w.Stage = stage.On(t, rig.New(t, rig.Config{
		Nodes: oneOf(d, 3, 3, 4), Simulated: true,
		Settings: func(_ int, s *node.Settings) {
			s.Partitions, s.SweepInterval, s.RetryWindow = partitions, walkSweep, time.Millisecond
			s.Logger = slog.New(slog.NewTextHandler(w.journal, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
		},
		Equip: func(_ int, m *node.Machine) { m.Tap = w.wiretap.hear },
	}))
	defer func() {
		if t.Failed() {
			t.Logf("repeat the walk with: go test ./test/sim -seed %d -count 20\n%v", seed, w.journal)
		}
		for _, i := range w.Running() {
			w.Crash(i) // to stop in order would take far longer
		}
	}()
	w.slowDisks()
	for range 3 {
		w.readers = append(w.readers, w.newReader())
	}
	w.retention = oneOf(d, briefRetention, briefRetention, ampleRetention)
	w.turnOn()
	if d.chance(0.4) {
		w.mirror()
	}
	for range movesInAWalk {
		oneOf(d, moves...)(w)
		w.review(0.4)
	}
	w.review(1)
	if w.copier.saved != nil {
		w.mirror()
	}
	switch {
	case d.chance(0.03):
		w.swell()
	case d.chance(0.4):
		oneOf(d, (*walk).rewind, (*walk).rewind, (*walk).rewindIdle, (*walk).rewindHolders, (*walk).rewindHolders, (*walk).abandon)(w)
	}
}

func (w *walk) slowDisks() {
	for i := range w.Size() {
		d := newDice(w.dice.Uint64(), 0)
		w.Machine(i).Disk.SetSyncDelay(func() time.Duration { return fastestSync + d.upTo(usualSync) })
	}
}

func (w *walk) anyNode() int { return oneOf(w.dice, w.Running()...) }

// anyKey returns a new one now and then, since a first copy is logged otherwise than a change.
func (w *walk) anyKey() string {
	if len(w.names) == 0 || len(w.names) < keysInAWalk && w.dice.chance(0.3) {
		return w.newKey(oneOf(w.dice, "a", "a", "b"))
	}
	return oneOf(w.dice, w.names...)
}

func (w *walk) newKey(prefix string) string {
	name := fmt.Sprint(prefix, len(w.names))
	w.names, w.keys[name] = append(w.names, name), &fate{}
	return name
}

func walkedKey(name string) object.Key { return object.Key{Bucket: walked.Bucket, Name: name} }

// nextValue returns one that is unique, also in its size.
func (w *walk) nextValue(key string) string {
	w.writes++
	f := w.keys[key]
	f.last, f.written = fmt.Sprintf("%0*d", w.writes, w.writes), time.Now()
	return f.last
}

// put reports whether a majority has acknowledged the write. A weak one asks for one owner only.
func (w *walk) put(via int, key string, weak bool) bool {
	query, f, value := "timeout=300", w.keys[key], w.nextValue(key)
	if weak {
		query += "&w=1"
	}
	r := w.TryPut(via, key, value, stage.Query(query))
	w.journal.note("put %s=%d through n%d with %s: %v", key, w.writes, via, query, r)
	if weak || !r.OK() {
		f.unsure = append(f.unsure, value)
		return false
	}
	f.sure, f.unsure = value, nil
	return true
}

// remove may leave a write that it does not find.
func (w *walk) remove(via int, key string) {
	r, f := w.TryDelete(via, key, stage.Query("timeout=300")), w.keys[key]
	w.journal.note("delete %s through n%d: %v", key, via, r)
	if f.last, f.written = "", time.Now(); r.OK() {
		f.sure = ""
	} else {
		f.unsure = append(f.unsure, "")
	}
}

func (w *walk) write() {
	if key := w.anyKey(); w.keys[key].sure != "" && w.dice.chance(0.4) {
		w.remove(w.anyNode(), key)
	} else {
		w.put(w.anyNode(), key, false)
	}
}

func (w *walk) writeSome() {
	for range oneOf(w.dice, 2, 4, 6) {
		w.write()
	}
}

// spread returns once all that has been written has reached all its owners, and learns what each key then holds.
func (w *walk) spread() {
	now := time.Now().UnixNano()
	w.Until("two sweeps finish", func() bool {
		return !slices.ContainsFunc(w.Running(), func(i int) bool { return w.State(i).Spread() <= now })
	})
	for _, name := range w.names {
		if f := w.keys[name]; len(f.unsure) > 0 {
			r := w.Get(w.anyNode(), name, stage.ByAll)
			if f.sure, f.unsure = "", nil; r.Status != http.StatusNotFound {
				f.sure = r.Values[0]
			}
		}
	}
}

// review checks the logs and the counts, and the copies of a share of the readers. The others stay away.
func (w *walk) review(share float64) {
	w.checkLogs()
	w.checkCounts()
	for _, r := range w.readers {
		if w.dice.chance(share) {
			r.catchUp()
		}
	}
}

// announce returns once every node knows of what one does.
func (w *walk) announce(from int) {
	epoch := w.State(from).Epoch()
	w.Until("all know of the change", func() bool {
		return !slices.ContainsFunc(w.Running(), func(i int) bool { return w.State(i).Epoch() < epoch })
	})
}

func (w *walk) setProps(props string) {
	via := w.anyNode()
	w.journal.note("the properties become %s", props)
	if err := w.Client(via).SetProps(w.t.Context(), walked, props); err != nil {
		w.t.Fatal(err)
	}
	w.announce(via)
}
