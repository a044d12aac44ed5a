package object

import (
	"math/rand/v2"
	"testing"

	"github.com/kvd/kvd/vclock"
)

// With no retries, it must make no difference to a reader which writes were provisional.
func TestProvisionalWritesShowWhatOrdinaryOnesWould(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var ordinary, mixed [3]Object
		for step := range vclock.Time(30) {
			at, from, now := random.IntN(3), random.IntN(3), step+1
			if at != from {
				ordinary[at], mixed[at] = ordinary[at].Merge(ordinary[from]), mixed[at].Merge(mixed[from])
			} else {
				s := Sibling{Dot: vclock.Dot{Actor: vclock.Actor(at + 1), Time: now}, Stamp: Stamp{now, RequestID{byte(now)}}, LastWriteWins: true}
				if random.IntN(3) > 0 {
					s.Content = &Content{Expires: Expiry(random.IntN(2)) * Expiry(now+3)}
				}
				ordinary[at] = ordinary[at].Write(s, vclock.Clock{})
				s.Provisional = random.IntN(3) > 0
				mixed[at] = mixed[at].Write(s, vclock.Clock{})
			}
			want, got := ordinary[at], mixed[at]
			if w, g := want.Values(), got.Values(); len(w) != len(g) || len(w) == 1 && w[0].Dot != g[0].Dot ||
				want.Deleted() != got.Deleted() || want.Spent(now) != got.Spent(now) {
				t.Fatalf("seed %d, step %d: %+v does not read as %+v", seed, step, got, want)
			}
		}
	}
}
