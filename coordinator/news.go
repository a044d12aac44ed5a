package coordinator

import (
	"slices"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

// News is what the members have reported of one key.
type news struct {
	key object.Key
	// hash, partition and placement are the key's.
	hash      uint64
	partition ring.Partition
	placement ring.Placement
	// reports has the last of each member.
	reports []report
	// woke says that some member has reported it after a wait.
	woke bool
}

type report struct {
	from    ring.NodeID
	version uint64
	size    int
}

// size is the greatest that was reported.
func (n *news) size() int {
	return slices.MaxFunc(n.reports, func(a, b report) int { return a.size - b.size }).size
}

func (n *news) reportedBy(id ring.NodeID) bool {
	return slices.ContainsFunc(n.reports, func(r report) bool { return r.from == id })
}

// allOf reports whether every report is of one version.
func (n *news) allOf(version uint64) bool {
	return !slices.ContainsFunc(n.reports, func(r report) bool { return r.version != version })
}

// stateID names a version of the key.
func (n *news) stateID(version uint64) uint64 { return n.hash ^ version }

// news lists the keys that were reported. It takes a row of each member in turn, so that none holds up the others.
func (p *poll) news() []*news {
	if p.listed != nil {
		return p.listed
	}
	byName, members := map[string]*news{}, p.state.Members()
	for i, more := 0, true; more; i++ {
		more = false
		for j := range members {
			m := members[(p.turn+j)%len(members)]
			a := p.answer(m.ID)
			if a == nil || i >= len(a.Rows) {
				continue
			}
			more = true
			row := a.Rows[i]
			n := byName[row.Name]
			if n == nil {
				n = p.newsOf(row.Name)
				byName[row.Name], p.listed = n, append(p.listed, n)
			}
			n.reports = append(slices.DeleteFunc(n.reports, func(r report) bool { return r.from == m.ID }), report{m.ID, row.Version, row.Size})
			n.woke = n.woke || a.Waited
		}
	}
	return p.listed
}

func (p *poll) newsOf(name string) *news {
	key := object.Key{Type: p.ask.Bucket.Type, Bucket: p.ask.Bucket.Bucket, Name: name}
	hash := key.Hash()
	partition := p.state.Locate(hash)
	return &news{key: key, hash: hash, partition: partition, placement: p.state.Placement(partition), reports: make([]report, 0, usualOwners)}
}

// agreed reports whether the reports are all of one version, and amount to a majority read: each was made from durable
// state after the poll began. So was a read of that version at also, unless that is 0. While the key moves, only a real read will do.
func (p *poll) agreed(n *news, also ring.NodeID) bool {
	votes := 0
	for _, id := range n.placement.Owners {
		if (id == also || n.reportedBy(id)) && (p.answer(id) == nil || p.counts(id, n.partition)) {
			votes++
		}
	}
	return n.placement.Next == nil && votes > len(n.placement.Owners)/2 && n.allOf(n.reports[0].version)
}
