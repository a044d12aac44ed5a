package vclock

import (
	"sync/atomic"
	"time"
)

// Time is hybrid time: nanoseconds since 1970, by a clock that never goes back.
type Time int64

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Wall returns t as a calendar time.
func (t Time) Wall() time.Time { return time.Unix(0, int64(t)).UTC() }

// Hybrid issues times that follow a wall clock but only ever increase. The zero
// value is ready, and safe for concurrent use.
type Hybrid struct{ last atomic.Int64 }

// Tick returns a time that is at least wall, and after every time that the
// clock has issued or been raised to.
func (h *Hybrid) Tick(wall Time) Time {
	for {
		last := h.last.Load()
		if next := max(last+1, int64(wall)); h.last.CompareAndSwap(last, next) {
			return Time(next)
		}
	}
}

// Raise makes every later tick come after t.
func (h *Hybrid) Raise(t Time) {
	for {
		if last := h.last.Load(); last >= int64(t) || h.last.CompareAndSwap(last, int64(t)) {
			return
		}
	}
}
