package sim

import (
	"fmt"
	"net/http"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/test/internal/workload"
)

// replaceCounters makes counters, and treats them as plain values. It deletes some with their contexts, and
// overwrites others once their bucket has changed to last-write-wins. Any step may fail, and only the audit judges them.
func (w *world) replaceCounters() {
	const changing, atATime = "replaced", 3
	d, o := newDice(w.seed, 74), workload.Options{Query: fmt.Sprint("timeout=", w.timeout.Milliseconds())}
	via := func() workload.Client { return w.client(oneOf(d, w.where(func(*machine) bool { return true })...)) }
	setMode := func(siblings bool) {
		_ = via().SetProps(w.calm, workload.Key{Bucket: changing}, fmt.Sprintf(`{"allow_mult":%t}`, siblings))
	}
	count := func(bucket string, round int) (keys []workload.Key) {
		for i := range atATime {
			key := workload.Key{Bucket: bucket, Name: fmt.Sprintf("r%d.%d", round, i)}
			_, _ = via().Do(w.calm, http.MethodPost, "/buckets/"+bucket+"/counters/"+key.Name, "1", o)
			keys = append(keys, key)
		}
		return keys
	}
	for round, goOn := 0, true; goOn; round++ {
		for _, key := range count(workload.CounterBucket, round) {
			if seen, err := via().Get(w.calm, key, o); err == nil && seen.OK() {
				_, _ = via().Delete(w.calm, key, workload.Options{Query: o.Query, Context: seen.Context})
			}
		}
		setMode(true)
		keys := count(changing, round)
		setMode(false)
		for _, key := range keys {
			_, _ = via().Put(w.calm, key, "plain", o)
		}
		goOn = tasks.Sleep(w.calm, d.upTo(w.length), nil)
	}
}
