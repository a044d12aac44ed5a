package coordinator

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/peer"
)

func withAlarm(t *testing.T, test func(a *alarm, waitingSince func(time.Time) *env, nextRing func() time.Duration)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		const limit = time.Minute
		group, start := tasks.NewGroup(), time.Now()
		defer group.Stop()
		a := &alarm{box: peer.NewHub(peer.Config{Tasks: group, Random: rand.New(rand.NewPCG(1, 1))}).Open(1)}
		defer a.box.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		test(a, func(since time.Time) *env {
			return &env{deadline: since.Add(limit), limit: limit, elapsed: time.Since(since)}
		}, func() time.Duration {
			a.await(ctx)
			return time.Since(start)
		})
	})
}

// A mailbox that was full when it should have woken, perhaps for its last user, tries again in place of what has been ordered since.
func TestAnAlarmThatRingsEarlyRingsAgain(t *testing.T) {
	withAlarm(t, func(a *alarm, waitingSince func(time.Time) *env, nextRing func() time.Duration) {
		start := time.Now()
		a.set(waitingSince(start))
		a.box.WakeAfter(time.Millisecond)
		nextRing()

		a.set(waitingSince(start))

		if at := nextRing(); at != hedgeAfter {
			t.Errorf("the machine was next shown the time after %v, want %v", at, hedgeAfter)
		}
	})
}

func TestAnAlarmRingsForTheMachineThatIsDueFirst(t *testing.T) {
	withAlarm(t, func(a *alarm, waitingSince func(time.Time) *env, nextRing func() time.Duration) {
		start := time.Now()
		a.set(waitingSince(start))
		a.set(waitingSince(start.Add(-hedgeAfter)))
		// This one sees a time at which the alarm is due, as when its timer is late.
		late := waitingSince(start.Add(tickEvery))
		late.elapsed = 0
		a.set(late)

		if at := nextRing(); at != tickEvery {
			t.Errorf("the alarm rang after %v, want %v", at, tickEvery)
		}
	})
}
