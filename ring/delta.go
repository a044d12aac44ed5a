package ring

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// A Delta leads from the state of one epoch to that of a later one. It is what voters
// agree on, and what nodes send and store, so that a change costs what it changes.
// Fields may be added, but a name never changes its meaning.
type Delta struct {
	Cluster ClusterID `msgpack:"cluster"`
	// From is the epoch that it applies to. Zero means that it holds a whole state.
	From     Epoch    `msgpack:"from"`
	Epoch    Epoch    `msgpack:"epoch"`
	Level    Level    `msgpack:"level"`
	Swept    int64    `msgpack:"swept"`
	Horizon  int64    `msgpack:"horizon"`
	Retained Retained `msgpack:"retained,omitempty"`
	// Topology is the members and placements, encoded as a state without entries.
	// It is nil if they have not changed.
	Topology []byte `msgpack:"topology,omitempty"`
	// Entries has the new value of each key that has changed. Of two for one key the later wins.
	Entries []Entry `msgpack:"entries,omitempty"`
	// Checksum is that of the topology and all entries of the state that it leads to.
	Checksum uint64 `msgpack:"checksum"`
}

// ErrWrongBase is wrapped by the error for a delta that was not made from the state that it is applied to.
var ErrWrongBase = errors.New("it was made from another state")

// Size returns about how many bytes the delta's entries take.
func (d *Delta) Size() int {
	size := 0
	for _, e := range d.Entries {
		size += e.size()
	}
	return size
}

// Since returns the delta to s from an epoch of its cluster, which must not be later.
// It returns nil if s no longer remembers what has changed since then.
func (s *State) Since(from Epoch) *Delta {
	if from == 0 || from < s.history.start {
		return nil
	}
	d := s.delta(from)
	for _, key := range s.history.keysAfter(from) {
		d.Entries = append(d.Entries, s.catalog.get(key))
	}
	return d
}

// Page returns a part of the whole state: the entries from a key on, until they have
// reached so many bytes. It also returns where the next page starts, or nil after the last.
func (s *State) Page(start Key, bytes int) (page *Delta, next *Key) {
	page = s.delta(0)
	if start != (Key{}) {
		page.Topology = nil
	}
	for e := range s.catalog.from(start) {
		if bytes <= 0 {
			return page, new(e.Key)
		}
		page.Entries = append(page.Entries, e)
		bytes -= e.size()
	}
	return page, nil
}

// delta returns all of a delta but its entries.
func (s *State) delta(from Epoch) *Delta {
	d := &Delta{
		Cluster: s.cluster, From: from, Epoch: s.epoch, Level: s.level,
		Swept: s.swept, Horizon: s.horizon, Retained: s.retained, Checksum: s.checksum(),
	}
	if from < s.topology.changed {
		d.Topology = s.topology.encoded()
	}
	return d
}

// Outline returns the state of a first page without any entry, to be compared with another by MayFollow.
func (d *Delta) Outline() (*State, error) {
	outline, err := decode(d.Topology)
	if err != nil {
		return nil, fmt.Errorf("cannot decode the cluster state: %w", err)
	}
	outline.epoch, outline.swept, outline.horizon = d.Epoch, d.Swept, d.Horizon
	return outline, nil
}

// Apply returns the state that d leads to from s, which may be nil if d holds a whole
// state. It refuses a result that breaks an invariant, or that d's maker did not have.
func (s *State) Apply(d *Delta) (*State, error) {
	if err := d.Level.check(); err != nil {
		return nil, err
	}
	next, err := s.apply(d)
	if err != nil {
		return nil, fmt.Errorf("cannot apply the change to epoch %d: %w", d.Epoch, err)
	}
	return next, nil
}

func (s *State) apply(d *Delta) (*State, error) {
	var next State
	switch {
	case d.From == 0 && d.Topology != nil:
		next.catalog, next.history = newCatalog().with(d.Entries...), newHistory(d.Epoch)
	case s == nil || s.cluster != d.Cluster || s.epoch != d.From:
		return nil, ErrWrongBase
	default:
		next = *s
		next.catalog, next.history = s.catalog.with(d.Entries...), s.history.with(d.Epoch, d.Entries...)
	}
	if d.Topology != nil {
		decoded, err := decode(d.Topology)
		if err != nil {
			return nil, err
		}
		decoded.catalog, decoded.history = next.catalog, next.history
		next = *decoded
	}
	switch {
	case d.Epoch <= d.From || d.Epoch < next.epoch || d.Cluster != next.cluster || d.Level < firstLevel || d.Swept < 0 || d.Horizon < 0:
		return nil, errors.New("its cluster, epoch, level or times are not valid")
	case d.Checksum != next.checksum():
		return nil, ErrWrongBase
	}
	next.epoch, next.level, next.swept, next.horizon, next.retained = d.Epoch, d.Level, d.Swept, d.Horizon, d.Retained
	return &next, next.catalog.checkLimits()
}

func (s *State) checksum() uint64 { return s.topology.checksum + s.catalog.checksum }

// topology is what deltas need of the members and placements. The epochs that leave
// those alone share it.
type topology struct {
	// changed is no earlier than the last epoch that changed them.
	changed  Epoch
	checksum uint64
	encoded  func() []byte
	samples  func() []Partition
}

// noteTopology must be called once the members and placements of s are final.
func (s *State) noteTopology() {
	bare := *s
	bare.catalog, bare.history, bare.topology = newCatalog(), history{}, topology{}
	s.topology = topology{changed: s.epoch, checksum: s.topologyChecksum(), encoded: sync.OnceValue(bare.encode), samples: sync.OnceValue(bare.findSamples)}
}

// topologyChecksum is stored, so it must never change.
func (s *State) topologyChecksum() uint64 {
	sum := checksumOf(strconv.Itoa(s.replicas), strconv.Itoa(s.undo.replicas), strconv.FormatBool(s.undo.lost))
	for _, m := range s.members {
		old := s.undo.sites[m.ID]
		sum += checksumOf(m.ID.String(), m.Name, m.Zone, strconv.Itoa(m.Weight), strconv.Itoa(int(m.Phase)), old.zone, strconv.Itoa(old.weight))
	}
	for id, fate := range s.fates {
		sum += checksumOf(id.String(), strconv.Itoa(int(fate)))
	}
	b := binary.AppendUvarint(nil, uint64(s.layout))
	for _, pl := range s.placements {
		b = binary.AppendUvarint(b, uint64(pl.Since))
		for _, ids := range [][]NodeID{pl.Owners, pl.Next} {
			b = append(b, byte(len(ids)))
			for _, id := range ids {
				b = binary.BigEndian.AppendUint64(b, uint64(id))
			}
		}
	}
	return sum + xxhash.Sum64(b) + uint64(s.lastLoss)
}
