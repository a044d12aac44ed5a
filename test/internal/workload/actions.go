package workload

import (
	"strings"
	"time"

	"github.com/kvd/kvd/test/internal/history"
)

// An Action is one thing that a client does to a target. It may take several requests.
type Action func(*Session, Target)

// The usual mixes.
var (
	// ReadsAndWrites has reads, and writes that carry contexts.
	ReadsAndWrites = []Action{Read, Overwrite}
	// Everything has every plain action on one key but AddToSet.
	Everything = []Action{Read, Read, Read, Update, Update, Update, Update, Overwrite, BlindPut, Remove, BlindRemove}
	// Conditional has every kind of conditional write.
	Conditional = []Action{Swap, Swap, Swap, Swap, SwapStale, SwapStale, Create, Lease, RemoveIfUnchanged}
	// WithQueries adds listings and index queries to Everything. It needs Config.Indexed.
	WithQueries = append([]Action{ListKeys, FindTerms, FindTerms}, Everything...)
)

// Read reads the key.
func Read(s *Session, t Target) { s.get(t) }

// Update reads the key, and replaces what it found.
func Update(s *Session, t Target) {
	if seen, ok := s.get(t); ok {
		s.write(history.Put, t, seen, s.padding())
	}
}

// Overwrite writes with the context of the client's last read of the key, however old.
func Overwrite(s *Session, t Target) { s.write(history.Put, t, s.seen[t], s.padding()) }

// BlindPut writes without a context.
func BlindPut(s *Session, t Target) { s.write(history.Put, t, sight{}, s.padding()) }

// Remove reads the key, and deletes what it found.
func Remove(s *Session, t Target) {
	if seen, ok := s.get(t); ok && len(seen.bodies) > 0 {
		s.write(history.Delete, t, seen, "")
	}
}

// BlindRemove deletes without a context.
func BlindRemove(s *Session, t Target) { s.write(history.Delete, t, sight{}, "") }

func (s *Session) padding() string { return strings.Repeat("x", s.run.cfg.Padding) }

// leaseTTL is the shortest that a write can ask for.
const leaseTTL = time.Second

// Create writes if the key has no value.
func Create(s *Session, t Target) {
	s.writeAs(history.Op{Kind: history.Put, If: history.IfAbsent}, t, sight{}, s.padding())
}

// Amend reads the key, and replaces what it found if the key still has any value.
func Amend(s *Session, t Target) {
	if seen, ok := s.get(t); ok && len(seen.bodies) > 0 {
		s.writeAs(history.Op{Kind: history.Put, If: history.IfPresent}, t, seen, s.padding())
	}
}

// Swap reads the key, and replaces what it found if that is still there.
func Swap(s *Session, t Target) {
	if seen, ok := s.get(t); ok {
		s.swap(history.Op{Kind: history.Put}, t, seen)
	}
}

// SwapStale is Swap after the client's last read of the key, however old.
func SwapStale(s *Session, t Target) { s.swap(history.Op{Kind: history.Put}, t, s.seen[t]) }

// Lease is Swap, for a value that soon expires.
func Lease(s *Session, t Target) {
	if seen, ok := s.get(t); ok {
		s.swap(history.Op{Kind: history.Put, TTL: leaseTTL}, t, seen)
	}
}

// RemoveIfUnchanged reads the key, and deletes what it found if that is still there.
func RemoveIfUnchanged(s *Session, t Target) {
	if seen, ok := s.get(t); ok && len(seen.bodies) > 0 {
		s.swap(history.Op{Kind: history.Delete}, t, seen)
	}
}

// swap writes if the key is as it was seen. Half the time it sends no context.
func (s *Session) swap(try history.Op, t Target, seen sight) {
	try.If = history.IfUnchanged
	if len(seen.bodies) == 0 {
		try.If, seen = history.IfAbsent, sight{}
	}
	if s.random.IntN(2) == 0 {
		seen.context = ""
	}
	s.writeAs(try, t, seen, s.padding())
}
