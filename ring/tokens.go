package ring

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
)

// A client's token is kept as a hash and a description. The description is a JSON
// object, of which this package reads only the field "name".

type tokenName struct{ name, hash string }

func nameOf(token Entry) tokenName {
	var description struct {
		Name string `json:"name"`
	}
	_ = json.Unmarshal([]byte(token.Description), &description) // one that cannot be read has no name
	return tokenName{description.Name, token.Token}
}

// Token returns the description of the token that has a hash, or "" if there is none.
func (s *State) Token(hash string) string { return s.catalog.get(Key{Token: hash}).Description }

// TokensNamed returns the hashes that are stored under a name, in order.
func (s *State) TokensNamed(name string) (hashes []string) {
	s.catalog.names.AscendGreaterOrEqual(tokenName{name: name}, func(t tokenName) bool {
		if t.name == name {
			hashes = append(hashes, t.hash)
		}
		return t.name == name
	})
	return hashes
}

// Tokens yields the hash and the description of each token, in the order of their names.
func (s *State) Tokens() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		s.catalog.names.Ascend(func(t tokenName) bool { return yield(t.hash, s.Token(t.hash)) })
	}
}

// SharesTokens reports whether two states are known to have the same tokens, without
// comparing them. That is so if one came from the other by changes that touched none.
func (s *State) SharesTokens(other *State) bool { return s.catalog.names == other.catalog.names }

// WithToken stores a token, or deletes it if the description is empty.
func (s *State) WithToken(hash, description string) (*State, error) {
	return s.WithTokens(map[string]string{hash: description})
}

// WithTokens is WithToken for several hashes, all in one epoch.
func (s *State) WithTokens(descriptions map[string]string) (*State, error) {
	var changes []Entry
	for hash, description := range descriptions {
		if hash == "" {
			return nil, errors.New("cannot store the token: it has no hash")
		}
		if s.Token(hash) != description {
			changes = append(changes, Entry{Key: Key{Token: hash}, Description: description})
		}
	}
	if len(changes) == 0 {
		return s, nil
	}
	next, err := s.withEntry(changes...)
	if err != nil {
		return nil, fmt.Errorf("cannot store the token: %w", err)
	}
	return next, nil
}
