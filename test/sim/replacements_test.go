package sim

import (
	"fmt"
	"net/http"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/test/internal/workload"
)

// replaceCounters makes counters, and treats them as plain values. It deletes one with its context, and
// overwrites another once its bucket has changed to last-write-wins. Any step may fail, and only the audit judges them.
func (w *world) replaceCounters() {
	const bucket = "replaced"
	d, o := newDice(w.seed, 74), workload.Options{Query: fmt.Sprint("timeout=", w.timeout.Milliseconds())}
	via := func() workload.Client { return w.client(oneOf(d, w.where(func(*machine) bool { return true })...)) }
	setMode := func(siblings bool) {
		_ = via().SetProps(w.calm, workload.Key{Bucket: bucket}, fmt.Sprintf(`{"allow_mult":%t}`, siblings))
	}
	count := func(name string) workload.Key {
		_, _ = via().Do(w.calm, http.MethodPost, "/buckets/"+bucket+"/counters/"+name, "1", o)
		return workload.Key{Bucket: bucket, Name: name}
	}
	for n := 0; tasks.Sleep(w.calm, d.upTo(w.length), nil); n++ {
		setMode(true)
		deleted, overwritten := count(fmt.Sprint("d", n)), count(fmt.Sprint("o", n))
		if seen, err := via().Get(w.calm, deleted, o); err == nil && seen.OK() {
			_, _ = via().Delete(w.calm, deleted, workload.Options{Query: o.Query, Context: seen.Context})
		}
		setMode(false)
		_, _ = via().Put(w.calm, overwritten, "plain", o)
	}
}
