package usage

import (
	"sync"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
)

// A sketch has so many groups of counters, and so many counters in each.
const sketchGroups, groupSize = 128, 4

// A sketch finds the keys with the most requests. Each key hashes to a group, which is a Misra-Gries summary:
// a request for a key without a counter, when none is free, takes one from the weight of each, and a counter
// without weight is free. A key therefore keeps its counter if it has over a fifth of its group's requests, which among
// evenly spread others is one in 500 of all. It is charged only with the requests that it had while it held the counter.
type sketch [sketchGroups]struct {
	mu       sync.Mutex
	counters [groupSize]counter
}

type counter struct {
	hash          uint64
	weight        int64
	reads, writes int64
	// name is the key's parts in a row, of which the first two end where it says. The next key reuses its memory.
	name               []byte
	typeEnd, bucketEnd int
}

func (s *sketch) add(hash uint64, key object.Key, read bool) {
	group := &s[hash%sketchGroups]
	group.mu.Lock()
	defer group.mu.Unlock()
	// Of the free counters, that with the fewest requests goes first: one that has never been used, if there is any.
	var free *counter
	for i := range group.counters {
		switch c := &group.counters[i]; {
		case c.hash == hash && c.name != nil:
			c.charge(read)
			return
		case c.weight == 0 && (free == nil || c.reads+c.writes < free.reads+free.writes):
			free = c
		}
	}
	if free == nil {
		for i := range group.counters {
			group.counters[i].weight--
		}
		return
	}
	name := append(append(append(free.name[:0], key.Type...), key.Bucket...), key.Name...)
	*free = counter{hash: hash, name: name, typeEnd: len(key.Type), bucketEnd: len(key.Type) + len(key.Bucket)}
	free.charge(read)
}

func (c *counter) charge(read bool) {
	c.weight++
	if read {
		c.reads++
	} else {
		c.writes++
	}
}

func (s *sketch) list() (keys []wire.BusyKey) {
	for i := range s {
		group := &s[i]
		group.mu.Lock()
		for _, c := range group.counters {
			if name := string(c.name); name != "" {
				key := object.Key{Type: name[:c.typeEnd], Bucket: name[c.typeEnd:c.bucketEnd], Name: name[c.bucketEnd:]}
				keys = append(keys, wire.BusyKey{Key: key, Reads: c.reads, Writes: c.writes})
			}
		}
		group.mu.Unlock()
	}
	return keys
}
