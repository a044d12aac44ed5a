package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/ring"
)

const (
	// MaxGrace is the longest that a secret may outlive its rotation.
	MaxGrace = 30 * 24 * time.Hour
	// maxOldSecrets is how many old secrets of one token may work at once.
	maxOldSecrets = 4
)

// Rotation is the only sight of a token's new secret.
type Rotation struct {
	Secret string `json:"secret"`
	// OldSecretExpires is absent if the old secret stopped working at once.
	OldSecretExpires time.Time `json:"old_secret_expires,omitzero"`
	// Warning names the members that may go on accepting the old secret, and refusing the new.
	Warning string `json:"warning,omitempty"`
}

// OldSecret is a secret that a rotation has replaced, and that still works.
type OldSecret struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
}

// RotateToken gives a token a new secret. No earlier one works for longer than the grace, or than it
// would have anyway. So a caller that has lost the answer can repeat the call, and lock out no client.
func (a *Admin) RotateToken(ctx context.Context, name string, grace time.Duration) (Rotation, error) {
	if err := a.Gate.Err(); err != nil {
		return Rotation{}, err
	}
	if name == auth.Everything.Name {
		return Rotation{}, Refusal("the cluster does not hold the admin token; to rotate it, replace its line in every node's " + credentials.AdminFile)
	}
	rotation, token := Rotation{Secret: auth.NewSecret()}, tokenRef{name: name}
	if grace > 0 {
		rotation.OldSecretExpires = a.Clock.Now().Wall().Add(grace + time.Second - 1).Truncate(time.Second)
	}
	if _, err := a.Consensus.Propose(ctx, func(state *ring.State) (*ring.State, error) {
		return a.rotate(state, &token, auth.HashOf(rotation.Secret).String(), rotation.OldSecretExpires)
	}); err != nil {
		return Rotation{}, err
	}
	a.Log.Info("rotated a token", "name", name, "grace", grace)
	// Unlike a revocation this cannot fail now, which would lose the secret.
	if behind := a.announce(ctx, nobody); behind != nil {
		rotation.Warning = fmt.Sprintf("%v, and may accept the old secret until it hears from the others; bring back or remove each such member", behind)
	}
	return rotation, nil
}

// rotate returns the state in which a token has a new hash. Its others last until a time, or not at all if that is zero.
func (a *Admin) rotate(state *ring.State, token *tokenRef, newHash string, until time.Time) (*ring.State, error) {
	secrets := token.secretsIn(state)
	if _, done := secrets[newHash]; done {
		return state, nil
	}
	changes, kept := map[string]string{}, map[string]storedSecret{}
	for hash, s := range secrets {
		if s.Expires.IsZero() {
			kept[newHash] = storedSecret{Token: s.Token, First: token.first}
		}
		if until.IsZero() || a.expired(s) {
			changes[hash] = ""
			continue
		}
		if s.Expires.IsZero() || s.Expires.After(until) {
			s.Expires = until
		}
		kept[hash] = s
	}
	if _, exists := kept[newHash]; !exists {
		return nil, ErrNoToken
	}
	if len(kept) > 1+maxOldSecrets {
		return nil, Refusal(fmt.Sprintf("the token has %d old secrets that still work, which is the limit; wait for one to expire, or rotate it without a grace", maxOldSecrets))
	}
	for hash, s := range kept {
		description, err := json.Marshal(s)
		if err != nil {
			return nil, err
		}
		changes[hash] = string(description)
	}
	return refusing(state.WithTokens(changes))
}
