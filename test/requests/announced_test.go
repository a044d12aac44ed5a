package requests

import (
	"net/http"
	"testing"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// The retry is never minted. Yet the swap is stamped after it, and so beats a plain write that had beaten the first try.
func TestARetryThatHasAnnouncedItselfDoesNotSayNotApplied(t *testing.T) {
	aRegister.play(t, func(s *script) {
		first := s.stallKeyedPut(ownerA)
		plain := s.delayPut("plain")
		lost := s.Hold(anyOf(reads.From(ownerC).To(ownerA), stage.Such(func(m *wire.Read) bool { return m.Announce })))
		retry := s.tryPut(ownerC, "old", within(300, keyed))
		s.lose(lost)
		first()
		judged := s.Hold(accepts)
		swap := s.startAt(ownerC, "swapped", within(20_000, ifStill(s.shows(ownerB, "r=all", "old"))))
		s.caught(judged)
		plain()
		s.shows(ownerB, "r=all", "plain")

		judged.Release()

		s.succeeded(swap.finish())
		s.shows(ownerB, "r=all", "swapped")
		s.failed(retry, http.StatusServiceUnavailable, workload.Unknown)
	})
}
