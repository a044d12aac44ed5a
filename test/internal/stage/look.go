package stage

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/workload"
)

func objectKey(key string) object.Key { return object.Key{Bucket: bucket, Name: key} }

// State returns the cluster state that node i has stored.
func (s *Stage) State(i int) *ring.State { return s.Machine(i).Node().State() }

// Status returns node i's status.
func (s *Stage) Status(i int) admin.Status {
	s.t.Helper()
	status, err := s.Machine(i).Node().Status(s.t.Context())
	if err != nil {
		s.t.Fatalf("status of n%d: %v", i, err)
	}
	return status
}

// Warning returns the text of node i's warnings with the code; empty if it has none.
func (s *Stage) Warning(i int, code string) string {
	s.t.Helper()
	var texts []string
	for _, w := range s.Status(i).Warnings {
		if w.Code == code {
			texts = append(texts, w.Text)
		}
	}
	return strings.Join(texts, "; ")
}

// SeemDown reports whether node i's failure detector, by which it routes requests, takes all the nodes for dead.
func (s *Stage) SeemDown(i int, nodes ...int) bool {
	s.t.Helper()
	r, err := s.Client(i).Do(s.t.Context(), http.MethodGet, "/metrics", "", workload.Options{})
	if err != nil {
		s.t.Fatalf("metrics of n%d: %v", i, err)
	}
	return !slices.ContainsFunc(nodes, func(other int) bool {
		return !strings.Contains(r.Body, fmt.Sprintf("kvd_member_up{member=%q} 0", Name(other)))
	})
}

// Healthy reports whether every running node has no warning, and so sees all members alive.
func (s *Stage) Healthy() bool {
	s.t.Helper()
	return s.All(func(status admin.Status) bool { return len(status.Warnings) == 0 })
}

// All reports whether the status of every running node passes the check.
func (s *Stage) All(check func(admin.Status) bool) bool {
	s.t.Helper()
	return !slices.ContainsFunc(s.Running(), func(i int) bool { return !check(s.Status(i)) })
}

// Forgotten reports whether no running node has a tombstone, a receipt or a hint.
func (s *Stage) Forgotten() bool {
	s.t.Helper()
	return s.All(func(status admin.Status) bool { return status.Tombstones+status.Receipts+status.Hints == 0 })
}

// Owners lists the nodes that own a key, as the first running node sees it.
func (s *Stage) Owners(key string) []int { return s.OwnersIn(s.State(s.Running()[0]), key) }

// OwnersIn lists, in order, the members that will own a key once state has settled.
func (s *Stage) OwnersIn(state *ring.State, key string) (owners []int) {
	placement := state.Placement(state.Locate(objectKey(key).Hash()))
	ids := placement.Next
	if ids == nil {
		ids = placement.Owners
	}
	for i := range s.Size() {
		if m, ok := state.Named(s.Machine(i).Name); ok && slices.Contains(ids, m.ID) {
			owners = append(owners, i)
		}
	}
	return owners
}

// PartitionOf returns the number of a key's partition.
func (s *Stage) PartitionOf(key string) int {
	return int(s.State(s.Running()[0]).Locate(objectKey(key).Hash()))
}

// Others lists the running nodes that do not own a key.
func (s *Stage) Others(key string) []int {
	owners := s.Owners(key)
	return slices.DeleteFunc(s.Running(), func(i int) bool { return slices.Contains(owners, i) })
}

// objectRow matches the row in which a vnode keeps a key's object: 'd', the
// partition in two bytes, the section, the leaf, the key.
func objectRow(key string) func([]byte) bool {
	name := objectKey(key).Bytes()
	return func(row []byte) bool {
		return len(row) > 5 && row[0] == 'd' && wire.Section(row[3]) == wire.Objects && bytes.Equal(row[5:], name)
	}
}

// Stores reports whether node i's disk durably has an object for the key, be it
// only a tombstone. Unlike a read it repairs nothing and takes no time.
func (s *Stage) Stores(i int, key string) bool {
	return slices.ContainsFunc(s.Machine(i).Disk.Keys([]byte{'d'}), objectRow(key))
}

// Storers lists the running nodes whose disks have the key.
func (s *Stage) Storers(key string) []int {
	return slices.DeleteFunc(s.Running(), func(i int) bool { return !s.Stores(i, key) })
}

// Corrupt flips a bit in node i's record of the key.
func (s *Stage) Corrupt(i int, key string) {
	s.t.Helper()
	if n := s.Machine(i).Disk.Corrupt(objectRow(key)); n != 1 {
		s.t.Fatalf("n%d has %d records of %s", i, n, key)
	}
}

// Copy returns what node i, an owner, holds of a key. It repairs nothing.
func (s *Stage) Copy(i int, key string) admin.Copy {
	s.t.Helper()
	inspection, err := s.Machine(i).Node().Inspect(s.t.Context(), objectKey(key))
	at := slices.IndexFunc(inspection.Copies, func(c admin.Copy) bool { return c.Node == s.Machine(i).Name })
	if at < 0 {
		s.t.Fatalf("n%d shows no copy of %s: %v", i, key, err)
	}
	return inspection.Copies[at]
}
