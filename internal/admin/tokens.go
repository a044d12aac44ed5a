package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/ring"
)

// A tokenTable spares each request the parsing of its token. It holds the tokens of
// a state that have been used, and is dropped whenever a token is created or revoked.
type tokenTable struct {
	state  *ring.State
	parsed sync.Map // from auth.Hash to auth.Token
}

func (a *Admin) lookUpToken(hash auth.Hash) (auth.Token, bool) {
	state, table := a.Consensus.State(), a.tokens.Load()
	if state == nil {
		return auth.Token{}, false
	}
	if table == nil || !table.state.SharesTokens(state) {
		table = &tokenTable{state: state}
		a.tokens.Store(table)
	}
	if token, ok := table.parsed.Load(hash); ok {
		return token.(auth.Token), true
	}
	token, ok := parseToken(state.Token(hash.String()))
	if ok {
		table.parsed.Store(hash, token)
	}
	return token, ok
}

// parseToken fails for a description that is empty or unreadable, which therefore allows nothing.
func parseToken(description string) (auth.Token, bool) {
	var token auth.Token
	if json.Unmarshal([]byte(description), &token) != nil {
		return auth.Token{}, false
	}
	return token, true
}

// Authenticate returns the token that has a secret. A node without admin
// credentials demands none, and takes anyone for an admin.
func (a *Admin) Authenticate(ctx context.Context, secret string) (token auth.Token, known bool, err error) {
	admins := a.credentials.Admins()
	if admins == nil {
		return auth.Everything, true, nil
	}
	// The time that a comparison of hashes takes says nothing of the secret.
	hash := auth.HashOf(secret)
	if secret != "" && slices.Contains(admins, hash) {
		return auth.Everything, true, nil
	}
	if secret == "" {
		return token, false, nil
	}
	if err := a.awaitCurrent(ctx); err != nil {
		return token, false, err
	}
	token, known = a.lookUpToken(hash)
	return token, known, nil
}

// Tokens lists the cluster's tokens by name.
func (a *Admin) Tokens() ([]auth.Token, error) {
	if err := a.Gate.Err(); err != nil {
		return nil, err
	}
	tokens := []auth.Token{}
	for _, description := range a.Consensus.State().Tokens() {
		if token, ok := parseToken(description); ok {
			tokens = append(tokens, token)
		}
	}
	return tokens, nil
}

// CreateToken returns a valid token's new secret, once every reachable member accepts it.
func (a *Admin) CreateToken(ctx context.Context, token auth.Token) (secret string, err error) {
	description, err := json.Marshal(token)
	if err := cmp.Or(a.Gate.Err(), err); err != nil {
		return "", err
	}
	secret = auth.NewSecret()
	hash := auth.HashOf(secret).String()
	_, err = a.Consensus.Propose(ctx, func(state *ring.State) (*ring.State, error) {
		if other := state.TokenNamed(token.Name); other != "" && other != hash {
			return nil, Refusal(fmt.Sprintf("there is a token named %s already; revoke it, or choose another name", token.Name))
		}
		return refusing(state.WithToken(hash, string(description)))
	})
	if err != nil {
		return "", err
	}
	a.Log.Info("created a token", "name", token.Name)
	// A member that is behind only refuses the token for now. Failing would lose the secret.
	if err := a.announce(ctx, a.seemsStopped); err != nil {
		a.Log.Warn("a new token is not yet accepted everywhere", "name", token.Name, "err", err)
	}
	return secret, nil
}

// RevokeToken succeeds only once every member, up or down, has stored a state without
// the named token. It says that there is no such token only on the same terms: a caller
// that repeats a failed revocation would take that for its end.
func (a *Admin) RevokeToken(ctx context.Context, name string) error {
	if err := a.Gate.Err(); err != nil {
		return err
	}
	if name == auth.Everything.Name {
		return Refusal("the cluster does not hold the admin token; to withdraw it, replace its line in every node's " + credentials.AdminFile)
	}
	hash := "" // the change may run again after it has taken effect, and the name been reused
	_, err := a.Consensus.Propose(ctx, func(state *ring.State) (*ring.State, error) {
		hash = cmp.Or(hash, state.TokenNamed(name))
		if hash == "" {
			// The name is not repeated, as it may be a secret given by mistake.
			return nil, Refusal("no token has that name")
		}
		return refusing(state.WithToken(hash, ""))
	})
	if errors.Is(err, membership.ErrNoAgreement) {
		return err
	}
	if err == nil {
		a.Log.Info("revoked a token", "name", name)
	}
	if behind := a.announce(ctx, nobody); behind != nil {
		return fmt.Errorf("the cluster no longer has a token of that name, but %w, and may still accept one; "+
			"bring back or remove each such member, and repeat this", behind)
	}
	return err
}
