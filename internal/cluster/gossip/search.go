package gossip

import (
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	searchInterval = time.Second
	// triesPerRound is how many members, and how many seeds, one round tries.
	// One that answers tells of all the others.
	triesPerRound = 4
	// maxTries bounds the tries under way, which hang during a partition.
	maxTries = 32
)

// search looks for missing members, which memberlist itself never does.
type search struct {
	g      *Gossip
	trying *semaphore.Weighted
}

func newSearch(g *Gossip) *search { return &search{g: g, trying: semaphore.NewWeighted(maxTries)} }

func (s *search) round() {
	missing := s.g.roster.review(s.g.cfg.Members())
	if len(missing) == 0 {
		s.g.complete.Store(true)
		return
	}
	var members, seeds []string
	addrs := s.g.cfg.Transport.Addrs()
	for _, id := range missing {
		if addrs[id] != "" {
			members = append(members, name{id: id}.String())
		}
	}
	for i, addr := range s.g.cfg.Seeds {
		if addr != s.g.cfg.Transport.Addr() {
			seeds = append(seeds, seedName(i))
		}
	}
	if s.g.cfg.Former != "" && !s.g.Complete() {
		seeds = append(seeds, formerName)
	}
	s.trySome(seeds)
	s.trySome(members)
}

func (s *search) trySome(targets []string) {
	s.g.cfg.Random.Shuffle(len(targets), func(i, j int) { targets[i], targets[j] = targets[j], targets[i] })
	// A target is tried even while an earlier try hangs, so that a member which returns is found soon.
	for _, target := range targets[:min(len(targets), triesPerRound)] {
		if !s.trying.TryAcquire(1) {
			return
		}
		s.g.workers.Go(func() {
			defer s.trying.Release(1)
			// A failure is logged where it happens, and the next round tries again.
			_, _ = s.g.list.Join([]string{target + "/" + placeholder})
		})
	}
}
