package mirror

import (
	"slices"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
)

// A State is all that a mirror needs to go on. Any that was saved will do, however
// old, since events tell a key's present state, and so may be applied again.
type State struct {
	Source Place `json:"source"`
	Target Place `json:"target"`
	Phase  Phase `json:"phase"`
	// AsOf is as in Status.
	AsOf time.Time `json:"as_of,omitzero"`
	// Refused names the keys that the target would not take. The cursors have passed them, so they are tried again from here.
	Refused []api.Bytes `json:"refused,omitempty"`
}

// A Place is a bucket, and how far its feed has been applied.
type Place struct {
	Type   api.Bytes `json:"type,omitempty"`
	Bucket api.Bytes `json:"bucket"`
	// Cursor is never empty, because it also tells this bucket from one of the same name in another cluster.
	Cursor string `json:"cursor"`
}

// A Phase says how far the comparison of the whole buckets has got.
type Phase string

// The phases, in their order.
const (
	// Starting has both feeds begin with every key. The cursors only identify the buckets.
	Starting Phase = "starting"
	// Comparing lasts until both feeds have caught up.
	Comparing Phase = "comparing"
	Following Phase = "following"
	// Stopped follows any other when the source may have lost writes, and is final.
	Stopped Phase = "stopped"
)

func (s State) clone() State {
	s.Refused = slices.Clone(s.Refused)
	return s
}

func placeOf(b client.Bucket, cursor string) Place {
	return Place{Type: api.Bytes(b.Type), Bucket: api.Bytes(b.Name), Cursor: cursor}
}

func (p Place) bucket() client.Bucket {
	return client.Bucket{Type: string(p.Type), Name: string(p.Bucket)}
}

func (m *mirror) place(s side) *Place {
	if s.isTarget {
		return &m.state.Target
	}
	return &m.state.Source
}
