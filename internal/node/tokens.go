package node

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/auth"
	"github.com/kvd/kvd/ring"
)

// Authenticate returns the token that has a secret. A node without admin
// credentials demands none, and takes anyone for an admin.
func (n *Node) Authenticate(secret string) (auth.Token, bool) {
	admins, hash := n.credentials.Admins(), auth.HashOf(secret)
	if admins == nil || secret != "" && slices.Contains(admins, hash) {
		return auth.Everything, true
	}
	state := n.keeper.State()
	if state == nil {
		return auth.Token{}, false
	}
	description, found := state.Token(hash.String())
	return parseToken(description), found
}

// parseToken makes a token without grants of what it cannot read.
func parseToken(description string) auth.Token {
	var token auth.Token
	if json.Unmarshal([]byte(description), &token) != nil {
		return auth.Token{}
	}
	return token
}

// Tokens lists the cluster's tokens by name.
func (n *Node) Tokens() []auth.Token {
	tokens := []auth.Token{}
	for _, description := range n.keeper.State().Tokens() {
		tokens = append(tokens, parseToken(description))
	}
	slices.SortFunc(tokens, func(a, b auth.Token) int { return cmp.Compare(a.Name, b.Name) })
	return tokens
}

func hashOfToken(state *ring.State, name string) (hash string, found bool) {
	for hash, description := range state.Tokens() {
		if parseToken(description).Name == name {
			return hash, true
		}
	}
	return "", false
}

// CreateToken returns a new token's secret, once every reachable member accepts it.
func (n *Node) CreateToken(ctx context.Context, token auth.Token) (secret string, err error) {
	description, err := json.Marshal(token)
	if err := cmp.Or(token.Validate(), err); err != nil {
		return "", admin.Refusal(err.Error())
	}
	secret = auth.NewSecret()
	hash := auth.HashOf(secret).String()
	return secret, n.publish(ctx, func(state *ring.State) (*ring.State, error) {
		if other, taken := hashOfToken(state, token.Name); taken && other != hash {
			return nil, admin.Refusal(fmt.Sprintf("there is a token named %s already; revoke it, or choose another name", token.Name))
		}
		return refusing(state.WithToken(hash, string(description)))
	})
}

// RevokeToken returns once every reachable member refuses the named token.
func (n *Node) RevokeToken(ctx context.Context, name string) error {
	existed := false // the change may run again after it has taken effect
	return n.publish(ctx, func(state *ring.State) (*ring.State, error) {
		hash, found := hashOfToken(state, name)
		if existed = existed || found; !existed {
			return nil, admin.Refusal(fmt.Sprintf("no token is named %.80q", name))
		}
		return refusing(state.WithToken(hash, ""))
	})
}
