package mirror

import "github.com/kvd/kvd/client"

const (
	// recentBytes is the size of each of recent's two halves: a few seconds of writes.
	recentBytes = 16 << 20
	// entryBytes is about what a key costs beside its name and its values.
	entryBytes = 256
)

// recent remembers the latest that the source has shown of some keys. The target's feed repeats each
// write of the mirror, and without this each would be fetched from the source a second time.
//
// It is right only while the source's feed goes on without a gap, and so lasts for one pass.
type recent struct {
	newer, older map[string][]client.Value
	bytes        int
}

func (r *recent) put(w wish) {
	if r.newer == nil || r.bytes >= recentBytes {
		r.older, r.newer, r.bytes = r.newer, map[string][]client.Value{}, 0
	}
	r.newer[w.name] = w.values
	r.bytes += entryBytes + w.size()
}

func (r *recent) get(name string) ([]client.Value, bool) {
	if values, ok := r.newer[name]; ok {
		return values, true
	}
	values, ok := r.older[name]
	return values, ok
}
