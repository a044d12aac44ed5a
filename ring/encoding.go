package ring

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kvd/kvd/internal/base/codec"
)

// storedState is the stored form of a whole state. Fields may be added, but a name
// never changes its meaning. Lists are sorted, so equal states encode alike.
type storedState struct {
	Cluster  ClusterID      `msgpack:"cluster"`
	Epoch    Epoch          `msgpack:"epoch"`
	Layout   Epoch          `msgpack:"layout"`
	Level    Level          `msgpack:"level"` // absent from format version 1
	Replicas int            `msgpack:"replicas"`
	Members  []storedMember `msgpack:"members"`
	Removed  []NodeID       `msgpack:"removed,omitempty"`
	Left     []NodeID       `msgpack:"left,omitempty"`

	// These have an element for each partition. A node is given by its position
	// in Members followed by Removed.
	Owners [][]uint64 `msgpack:"owners"`
	Next   [][]uint64 `msgpack:"next"`
	Since  []Epoch    `msgpack:"since"`

	LastLoss    Epoch `msgpack:"last_loss,omitempty"`
	OldReplicas int   `msgpack:"old_replicas,omitempty"`
	Lost        bool  `msgpack:"lost,omitempty"`

	Scopes   []storedScope `msgpack:"scopes,omitempty"`
	Tokens   [][2]string   `msgpack:"tokens,omitempty"`
	Swept    int64         `msgpack:"swept,omitempty"`
	Horizon  int64         `msgpack:"horizon,omitempty"`
	Retained Retained      `msgpack:"retained,omitempty"`
}

type storedMember struct {
	ID        NodeID `msgpack:"id"`
	Name      string `msgpack:"name"`
	Zone      string `msgpack:"zone,omitempty"`
	Weight    int    `msgpack:"weight"`
	Phase     Phase  `msgpack:"phase"`
	OldZone   string `msgpack:"old_zone,omitempty"`
	OldWeight int    `msgpack:"old_weight,omitempty"` // zero unless updated during the move
}

type storedScope struct {
	Type    string      `msgpack:"type"`
	Bucket  string      `msgpack:"bucket"`
	Props   [][2]string `msgpack:"props"`
	Dropped Generation  `msgpack:"dropped,omitempty"`
	DropID  DropID      `msgpack:"drop_id,omitempty"`
	Feed    FeedMarks   `msgpack:"feed,omitempty"`
	// Bare says that the scope has no properties, not even an empty set.
	Bare bool `msgpack:"bare,omitempty"`
}

// MarshalBinary encodes the state. It never fails.
func (s *State) MarshalBinary() ([]byte, error) { return s.encode(), nil }

func (s *State) encode() []byte {
	out := storedState{
		Cluster: s.cluster, Level: s.level, Epoch: s.epoch, Layout: s.layout, LastLoss: s.lastLoss, Replicas: s.replicas,
		OldReplicas: s.undo.replicas, Lost: s.undo.lost, Swept: s.swept, Horizon: s.horizon, Retained: s.retained,
	}
	position := make(map[NodeID]uint64, len(s.members))
	for i, m := range s.members {
		position[m.ID] = uint64(i)
		old := s.undo.sites[m.ID]
		out.Members = append(out.Members, storedMember{
			ID: m.ID, Name: m.Name, Zone: m.Zone, Weight: m.Weight, Phase: m.Phase,
			OldZone: old.zone, OldWeight: old.weight,
		})
	}
	for _, id := range slices.Sorted(maps.Keys(s.fates)) {
		if s.fates[id] == Left {
			out.Left = append(out.Left, id)
			continue
		}
		position[id] = uint64(len(out.Members) + len(out.Removed))
		out.Removed = append(out.Removed, id)
	}
	positions := func(ids []NodeID) []uint64 {
		list := make([]uint64, len(ids))
		for i, id := range ids {
			list[i] = position[id]
		}
		return list
	}
	for _, pl := range s.placements {
		out.Owners = append(out.Owners, positions(pl.Owners))
		out.Next = append(out.Next, positions(pl.Next))
		out.Since = append(out.Since, pl.Since)
	}
	for e := range s.catalog.from(Key{}) {
		if e.Token != "" {
			out.Tokens = append(out.Tokens, [2]string{e.Token, e.Description})
			continue
		}
		stored := storedScope{Type: e.Type, Bucket: e.Bucket, Dropped: e.Dropped, DropID: e.DropID, Feed: e.Feed, Bare: e.Props == nil}
		for _, name := range slices.Sorted(maps.Keys(e.Props)) {
			stored.Props = append(stored.Props, [2]string{name, e.Props[name]})
		}
		out.Scopes = append(out.Scopes, stored)
	}
	return codec.Append(nil, &out)
}

// UnmarshalBinary fills a State that nobody else uses yet. It refuses data that
// breaks any invariant, and then leaves s as it was.
func (s *State) UnmarshalBinary(data []byte) error {
	decoded, err := decode(data)
	if err != nil {
		return fmt.Errorf("cannot decode the cluster state: %w", err)
	}
	*s = *decoded
	return nil
}

func decode(data []byte) (*State, error) {
	// The level is read first, because the rest of a newer state may make no sense here.
	var head struct {
		Level Level `msgpack:"level"`
	}
	if err := codec.Decode(data, &head); err != nil {
		return nil, err
	}
	if err := head.Level.check(); err != nil {
		return nil, err
	}
	var in storedState
	if err := codec.Decode(data, &in); err != nil {
		return nil, err
	}
	s := &State{
		cluster: in.Cluster, epoch: in.Epoch, layout: in.Layout, lastLoss: in.LastLoss, replicas: in.Replicas,
		swept: in.Swept, horizon: in.Horizon, retained: in.Retained,
		undo:  undo{replicas: in.OldReplicas, lost: in.Lost, sites: map[NodeID]site{}},
		fates: map[NodeID]Fate{},
		level: max(in.Level, firstLevel), history: newHistory(in.Epoch),
	}
	var members []Member
	var ids []NodeID
	for _, m := range in.Members {
		members = append(members, Member{ID: m.ID, Name: m.Name, Zone: m.Zone, Weight: m.Weight, Phase: m.Phase})
		ids = append(ids, m.ID)
		if m.OldWeight != 0 {
			s.undo.sites[m.ID] = site{m.OldZone, m.OldWeight}
		}
	}
	s.setMembers(members)
	for _, id := range in.Left {
		s.fates[id] = Left
	}
	for _, id := range in.Removed {
		s.fates[id] = Removed
	}
	entries := make([]Entry, 0, len(in.Scopes)+len(in.Tokens))
	for _, scope := range in.Scopes {
		props := make(map[string]string, len(scope.Props))
		for _, prop := range scope.Props {
			props[prop[0]] = prop[1]
		}
		if scope.Bare {
			props = nil
		}
		entries = append(entries, Entry{Key: Key{Scope: Scope{scope.Type, scope.Bucket}}, Props: props, Dropped: scope.Dropped, DropID: scope.DropID, Feed: scope.Feed})
	}
	for _, token := range in.Tokens {
		entries = append(entries, Entry{Key: Key{Token: token[0]}, Description: token[1]})
	}
	s.catalog = newCatalog().with(entries...)
	if len(s.fates) != len(in.Left)+len(in.Removed) || s.catalog.scopes != len(in.Scopes) {
		return nil, errors.New("a former member or a scope is listed twice")
	}
	if len(in.Next) != len(in.Owners) || len(in.Since) != len(in.Owners) {
		return nil, errors.New("the lists of partitions differ in length")
	}
	ids = append(ids, in.Removed...)
	for p, since := range in.Since {
		s.placements = append(s.placements, Placement{Owners: lookUp(ids, in.Owners[p]), Next: lookUp(ids, in.Next[p]), Since: since})
	}
	s.noteTopology()
	return s, s.check()
}

// lookUp turns positions into IDs. One beyond the table gives zero, which check refuses.
func lookUp(table []NodeID, positions []uint64) []NodeID {
	if len(positions) == 0 {
		return nil
	}
	ids := make([]NodeID, len(positions))
	for i, at := range positions {
		if at < uint64(len(table)) {
			ids[i] = table[at]
		}
	}
	return ids
}
