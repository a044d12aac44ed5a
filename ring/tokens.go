package ring

import (
	"fmt"
	"iter"
	"maps"
)

// maxTokenBytes bounds all tokens together, because every epoch carries them whole.
const maxTokenBytes = 256 << 10

// Tokens yields the hash and the description of each client's token. Neither means
// anything to this package.
func (s *State) Tokens() iter.Seq2[string, string] { return maps.All(s.tokens) }

// WithToken stores a token, or deletes it if the description is empty.
func (s *State) WithToken(hash, description string) (*State, error) {
	if s.tokens[hash] == description {
		return s, nil
	}
	next := s.draft()
	if next.tokens = with(s.tokens, hash, description); description == "" {
		delete(next.tokens, hash)
	}
	size := 0
	for hash, description := range next.tokens {
		size += len(hash) + len(description)
	}
	if size > maxTokenBytes && description != "" {
		return nil, fmt.Errorf("cannot store the token: all tokens would take %d bytes, and the limit is %d; revoke some", size, maxTokenBytes)
	}
	return next.seal(s)
}
