package gossip

import (
	"sync"
	"time"

	"github.com/kvd/kvd/ring"
)

const (
	// patience is how long a member may stay unheard of before it counts as down.
	patience = 3 * time.Second
	// memory is how long a node that is neither running nor a member is remembered.
	memory = 10 * time.Minute
)

type status uint8

const (
	sought status = iota // a member that has not been heard of yet
	up
	down
)

type entry struct {
	run    name // the newest that has been heard of
	status status
	since  time.Time
}

// news is what has happened since it was last taken. It holds at most one item
// of each kind for a node, however far its reader falls behind.
type news struct {
	appeared map[ring.NodeID]string // with the address
	died     map[ring.NodeID]bool
	epochs   map[ring.NodeID]ring.Epoch
	down     map[ring.NodeID]bool // all that are down; nil if that is unchanged
}

func noNews() news {
	return news{appeared: map[ring.NodeID]string{}, died: map[ring.NodeID]bool{}, epochs: map[ring.NodeID]ring.Epoch{}}
}

// roster turns memberlist's events, which are about runs, into news of nodes.
type roster struct {
	self    ring.NodeID
	changed chan struct{}

	mu          sync.Mutex
	entries     map[ring.NodeID]entry
	news        news
	downChanged bool
}

func newRoster(self ring.NodeID) *roster {
	return &roster{self: self, changed: make(chan struct{}, 1), entries: map[ring.NodeID]entry{}, news: noNews()}
}

// joined takes hearsay, so an older run never displaces a newer one.
func (r *roster) joined(run name, addr string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.entries[run.id].run; known == (name{}) || run.boot >= known.boot {
		r.adopt(run, addr)
	}
}

// answered is first-hand. If the run that seemed newest is dead and another
// answers, then its boot went backwards, as after restoring a disk.
func (r *roster) answered(run name, addr string, epoch ring.Epoch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entries[run.id]; e.status != up && e.run != run {
		r.adopt(run, addr)
	}
	if epoch != 0 {
		r.news.epochs[run.id] = epoch
		signal(r.changed)
	}
}

func (r *roster) adopt(run name, addr string) {
	if run.id != r.self {
		r.set(run.id, run, up)
		r.news.appeared[run.id] = addr
		delete(r.news.died, run.id)
	}
}

func (r *roster) left(run name) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries[run.id].run == run {
		r.set(run.id, run, down)
		r.news.died[run.id] = true
		delete(r.news.appeared, run.id)
	}
}

func (r *roster) set(id ring.NodeID, run name, s status) {
	r.downChanged = r.downChanged || s == down || r.entries[id].status == down
	r.entries[id] = entry{run, s, time.Now()}
	signal(r.changed)
}

// review lets time pass, and returns the members that are not known to be up.
func (r *roster) review(members []ring.NodeID) (missing []ring.NodeID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	isMember := make(map[ring.NodeID]bool, len(members))
	for _, id := range members {
		isMember[id] = true
		e, known := r.entries[id]
		switch {
		case id == r.self || e.status == up:
			continue
		case !known:
			r.set(id, name{}, sought)
		case e.status == sought && time.Since(e.since) >= patience:
			r.set(id, name{}, down)
		}
		missing = append(missing, id)
	}
	for id, e := range r.entries {
		if !isMember[id] && e.status != up && time.Since(e.since) >= memory {
			delete(r.entries, id)
			r.downChanged = true
			signal(r.changed)
		}
	}
	return missing
}

func (r *roster) takeNews() news {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.news
	if r.downChanged {
		n.down = map[ring.NodeID]bool{}
		for id, e := range r.entries {
			if e.status == down {
				n.down[id] = true
			}
		}
	}
	r.news, r.downChanged = noNews(), false
	return n
}

// running returns a node's newest run, and whether that seems up.
func (r *roster) running(id ring.NodeID) (name, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.entries[id].run, r.entries[id].status == up
}

func (r *roster) alive() (ids []ring.NodeID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, e := range r.entries {
		if e.status == up {
			ids = append(ids, id)
		}
	}
	return ids
}
