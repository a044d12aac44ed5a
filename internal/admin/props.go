package admin

import (
	"context"

	"github.com/kvd/kvd/ring"
)

// Replicas returns the cluster's number of copies.
func (a *Admin) Replicas() int { return a.Consensus.State().Replicas() }

// Props returns the settings stored for a bucket or a type. A node that waits to join knows of none.
func (a *Admin) Props(scope ring.Scope) (map[string]string, bool) {
	if state := a.Consensus.State(); state != nil {
		return state.Props(scope)
	}
	return nil, false
}

// Scopes lists the types and buckets that have settings.
func (a *Admin) Scopes() []ring.Scope { return a.Consensus.State().Scopes() }

// UpdateProps changes them, and returns once every member that seems to be running has the change.
func (a *Admin) UpdateProps(ctx context.Context, scope ring.Scope, update func(map[string]string) (map[string]string, error)) error {
	return a.publish(ctx, func(state *ring.State) (*ring.State, error) {
		old, _ := state.Props(scope)
		props, err := update(old)
		if err != nil {
			return nil, err
		}
		return refusing(state.WithProps(scope, props))
	})
}

// refusing marks a transition's error as one that repeating will not cure.
func refusing(state *ring.State, err error) (*ring.State, error) {
	if err != nil {
		return nil, Refusal(err.Error())
	}
	return state, nil
}
