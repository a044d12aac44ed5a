package workload

import (
	"strings"

	"github.com/kvd/kvd/test/internal/history"
)

// An Action is one thing that a client does to a target. It may take several requests.
type Action func(*Session, Target)

// The usual mixes.
var (
	// ReadsAndWrites has reads, and writes that carry contexts.
	ReadsAndWrites = []Action{Read, Overwrite}
	// Everything has every action on one key but AddToSet.
	Everything = []Action{Read, Read, Read, Update, Update, Update, Update, Overwrite, BlindPut, Remove, BlindRemove}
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
