package coordinator

import (
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
)

const largeRecord = 16 << 20

var tooLarge = &wire.Refusal{Code: wire.TooLarge, Size: largeRecord}

func TestALargeReadReservesMemoryFirstAndIsNotMultiplied(t *testing.T) {
	s, g := reading(t, a, ownersMajority)
	s.at(0).want("Read a", "Read b")
	s.from(a, tooLarge).want("reserve")
	reserved := s.last[0].reserve
	s.from(b, tooLarge).want()
	s.from(0, &wire.OK{}).want("Read a", "Read b")
	asked := s.last[b].send.(*wire.Read).MaxBytes
	s.check(asked >= largeRecord && reserved == 2*asked, "reserved %d bytes for two answers of %d", reserved, asked)
	s.from(a, found(1)).want()
	s.at(resendAfter).want()
	s.at(time.Second).want("Read c")
	s.at(timeout - 1).want()
	s.from(c, found(1)).want("done")
	s.check(g.failure == nil, "%v", g.failure)
}

func TestAReadThatGetsNoMemoryFailsAsBusy(t *testing.T) {
	s, g := reading(t, a, defaults)
	s.at(0).from(b, tooLarge).want("reserve")
	s.from(0, wire.Refuse(wire.Busy, "no room")).want("done")
	s.check(g.failure != nil && g.failure.Code == wire.Busy, "%v", g.failure)
}

func TestABulkWriteAsksABusyOwnerAgain(t *testing.T) {
	r := storeRound(wire.Store{Key: testKey, Bulk: true}, Quorums{Answers: Majority})
	s, busy := play(t, a, r), wire.Refuse(wire.Busy, "no room")
	s.at(0).want("Store a", "Store b", "Store c")
	s.from(a, stored).from(b, busy).from(c, busy).want()
	s.at(hedgeAfter).want("Store b", "Store c")
	s.from(c, stored).want("done")
	s.check(r.failure == nil, "%v", r.failure)
}

func TestAGetThatHadToReserveMemoryAndRunsOutOfTimeFailsAsBusy(t *testing.T) {
	for name, c := range map[string]struct {
		size    int
		answers []*wire.Found
	}{
		"in its read":                       {size: largeRecord},
		"in its write-back":                 {size: largeRecord, answers: []*wire.Found{found(1), found(2)}},
		"when many reads share little room": {size: 16 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			s, g := reading(t, a, ownersMajority)
			s.at(0).from(a, &wire.Refusal{Code: wire.TooLarge, Size: c.size}).want("reserve")
			s.from(0, &wire.OK{}).want("Read a", "Read b")
			for i, answer := range c.answers {
				s.from(roles[i], answer)
			}
			s.at(timeout).want("done")
			s.check(g.failure != nil && errorOf(g.failure).Reason == Overloaded, "%+v", g.failure)
		})
	}
}
