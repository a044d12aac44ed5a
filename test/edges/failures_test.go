package edges

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/stage"
)

func TestAHintReachesTheOwnersThatReturnWhileOneStaysDead(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 5}, func(t *testing.T, s *stage.Stage) {
		owners, fallback := s.Owners(key), s.Others(key)[0]
		for _, i := range owners {
			s.Crash(i)
		}
		s.Put(fallback, key, "sloppy", stage.Sloppy)
		s.Pass(time.Minute)

		s.Start(owners[0])
		s.Start(owners[1])
		s.Within(15*time.Second, "both have it", func() bool { return s.Stores(owners[0], key) && s.Stores(owners[1], key) })
		s.Expect(s.Get(owners[0], key, stage.ByMajority), "sloppy")
		if s.Status(fallback).Hints != 1 {
			t.Fatal("the hint was dropped before the third owner had it")
		}
	})
}

func TestTheKeyThatBlocksAJoinIsNamedAndWritingItLetsTheJoinFinish(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		s.Put(0, key, "lost")
		s.Corrupt(0, key)
		s.Start(s.NewMachine())
		s.Until("the key is named", func() bool { return strings.Contains(s.Warning(0, "damaged-records"), strconv.Quote(key)) })
		if s.Pass(10 * time.Second); s.State(0).Settled() {
			t.Fatal("the join finished, so the joiner takes the key for absent")
		}

		s.Put(0, key, "again")
		s.WaitSettled()
		s.Expect(s.Get(1, key, stage.ByAll), "again")
	})
}
