package audit

import (
	"strings"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// A sighting is a version of a key that a process has synced, or has sent out to be stored.
type sighting struct {
	*process
	key  object.Key
	copy object.Object
	// store is nil if it was synced.
	store *wire.Store
}

// A birth is the first sighting of a plain write, which is therefore at the process that minted it.
type birth struct {
	sighting
	object.Sibling
}

func (a *auditor) noteCopy(s sighting) {
	for _, sibling := range a.learn(s.key, s.copy) {
		if !agreed(sibling.Dot) {
			a.onBirth.call(birth{s, sibling})
		}
	}
	a.onCopy.call(s)
}

// learn returns the siblings that have not been seen before.
func (a *auditor) learn(key object.Key, o object.Object) (fresh []object.Sibling) {
	for _, s := range o.Siblings {
		if a.dots[keyedDot{key, s.Dot}] {
			continue
		}
		a.dots[keyedDot{key, s.Dot}], fresh = true, append(fresh, s)
		if s.Content != nil {
			a.values[nameOf(s)] = append(a.values[nameOf(s)], s)
		}
	}
	return fresh
}

// nameOf returns the name that a value's write has in the history.
func nameOf(s object.Sibling) string {
	name, _, _ := strings.Cut(string(s.Content.Value), " ")
	return name
}

func agreed(d vclock.Dot) bool { return object.VerdictOf(d) != 0 }

// carriesWrite reports whether a store replicates its request's own plain write.
func carriesWrite(m *wire.Store) bool {
	return m != nil && (m.Purpose == wire.NewValue || m.Purpose == wire.Delete)
}
