package stage

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// loadPause is how long a writer of Load rests between rounds.
const loadPause = 20 * time.Millisecond

// Load runs a writer through each of the nodes. Each overwrites a few keys of its
// own and reads every write back through the next node; any failure or stale read
// fails the test. Stop checks the last values on all owners, and returns the writes made.
func (s *Stage) Load(vias ...int) (stop func() int) {
	const keysEach = 4
	var writers sync.WaitGroup
	var stopping atomic.Bool
	var writes atomic.Int64
	var last sync.Map
	for w, via := range vias {
		writers.Go(func() {
			var over [keysEach]Option
			for n := 0; !stopping.Load(); n++ {
				key, value, opts := fmt.Sprintf("load-%d-%d", w, n%keysEach), fmt.Sprint(n), []Option{ByMajority}
				if n >= keysEach {
					opts = append(opts, over[n%keysEach])
				}
				write := s.TryPut(via, key, value, opts...)
				read := s.TryGet(vias[(w+1)%len(vias)], key, ByMajority)
				if !write.OK() || !slices.Equal(read.Values, []string{value}) {
					s.t.Errorf("put %s=%s through n%d: %v; then read: %v", key, value, via, write, read)
					return
				}
				over[n%keysEach] = Over(read)
				last.Store(key, value)
				writes.Add(1)
				time.Sleep(loadPause)
			}
		})
	}
	halt := func() {
		stopping.Store(true)
		writers.Wait()
	}
	s.t.Cleanup(halt)
	return func() int {
		s.t.Helper()
		halt()
		for key, value := range last.Range {
			s.Expect(s.Get(vias[0], key.(string), ByAll), value.(string))
		}
		return int(writes.Load())
	}
}

// SlowDisks makes each sync on the machines so far take a while, so that work overlaps.
func (s *Stage) SlowDisks(sync time.Duration) {
	for i := range s.Size() {
		s.Machine(i).Disk.SetSyncDelay(func() time.Duration { return sync })
	}
}
