package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/ring"
)

// A tokenTable spares each request the parsing of its token. It holds the tokens of
// a state that have been used, and is dropped whenever a token changes.
type tokenTable struct {
	state  *ring.State
	parsed sync.Map // from auth.Hash to storedSecret
}

// A storedSecret is what the cluster state keeps under the hash of a secret. A token has
// one that does not expire, and after a rotation perhaps old ones that do.
type storedSecret struct {
	auth.Token
	// First is the hash of the token's first secret, unless this is that secret.
	First   string    `json:"first,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

func (a *Admin) expired(s storedSecret) bool {
	return !s.Expires.IsZero() && !a.Clock.Now().Wall().Before(s.Expires)
}

// ErrNoToken does not repeat the name, as that may be a secret given by mistake.
const ErrNoToken = Refusal("no token has that name")

// A tokenRef finds one token in the successive states that a change is tried on. Between those
// the token may be rotated, and it is still found; or revoked and its name reused, and it is not.
type tokenRef struct{ name, first string }

// secretsIn returns the token's secrets by their hashes.
func (t *tokenRef) secretsIn(state *ring.State) map[string]storedSecret {
	secrets := map[string]storedSecret{}
	for _, hash := range state.TokensNamed(t.name) {
		s, _ := parseSecret(state.Token(hash)) // one that is unreadable can still be revoked
		first := cmp.Or(s.First, hash)
		if t.first = cmp.Or(t.first, first); first == t.first {
			secrets[hash] = s
		}
	}
	return secrets
}

func (a *Admin) lookUpSecret(hash auth.Hash) (storedSecret, bool) {
	state, table := a.Consensus.State(), a.tokens.Load()
	if state == nil {
		return storedSecret{}, false
	}
	if table == nil || !table.state.SharesTokens(state) {
		table = &tokenTable{state: state}
		a.tokens.Store(table)
	}
	if s, ok := table.parsed.Load(hash); ok {
		return s.(storedSecret), true
	}
	s, ok := parseSecret(state.Token(hash.String()))
	if ok {
		table.parsed.Store(hash, s)
	}
	return s, ok
}

// parseSecret fails for a description that is empty or unreadable, which therefore allows nothing.
func parseSecret(description string) (storedSecret, bool) {
	var s storedSecret
	if json.Unmarshal([]byte(description), &s) != nil {
		return storedSecret{}, false
	}
	return s, true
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
	stored, known := a.lookUpSecret(hash)
	if !known || a.expired(stored) {
		return token, false, nil
	}
	return stored.Token, true, nil
}

// Tokens lists the cluster's tokens by name.
func (a *Admin) Tokens() (Tokens, error) {
	if err := a.Gate.Err(); err != nil {
		return Tokens{}, err
	}
	list := Tokens{Tokens: []auth.Token{}}
	for _, description := range a.Consensus.State().Tokens() {
		switch s, ok := parseSecret(description); {
		case !ok || a.expired(s):
		case s.Expires.IsZero():
			list.Tokens = append(list.Tokens, s.Token)
		default:
			list.OldSecrets = append(list.OldSecrets, OldSecret{s.Name, s.Expires})
		}
	}
	slices.SortFunc(list.OldSecrets, func(x, y OldSecret) int { return cmp.Or(cmp.Compare(x.Name, y.Name), x.Expires.Compare(y.Expires)) })
	return list, nil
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
		if state.Token(hash) != "" {
			return state, nil
		}
		if state.TokensNamed(token.Name) != nil {
			return nil, Refusal(fmt.Sprintf("there is a token named %s already; rotate or revoke it, or choose another name", token.Name))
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
// any secret of the named token. It says that there is no such token only on the same terms: a caller
// that repeats a failed revocation would take that for its end.
func (a *Admin) RevokeToken(ctx context.Context, name string) error {
	if err := a.Gate.Err(); err != nil {
		return err
	}
	if name == auth.Everything.Name {
		return Refusal("the cluster does not hold the admin token; to withdraw it, replace its line in every node's " + credentials.AdminFile)
	}
	token := tokenRef{name: name}
	_, err := a.Consensus.Propose(ctx, func(state *ring.State) (*ring.State, error) {
		deleted := map[string]string{}
		for hash := range token.secretsIn(state) {
			deleted[hash] = ""
		}
		if token.first == "" {
			return nil, ErrNoToken
		}
		return refusing(state.WithTokens(deleted))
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
