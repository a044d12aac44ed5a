package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

// Props maps the names of properties to literals, as the cluster state stores them: true, 3,
// "quorum" with its quotes, [] or {"fun":"f","mod":"m"}. A literal has no spaces, and sorted fields.
type Props map[string]string

// Overrides is what was set on a type or a bucket, without what it inherits.
type Overrides struct {
	Scope ring.Scope
	Props Props
}

// authorizeScope returns the scope in its stored form, if the caller has the right on it.
func (r *Request) authorizeScope(need Need, scope ring.Scope) (ring.Scope, error) {
	scope.Type = storedType(scope.Type)
	return scope, r.caller.Authorize(need, object.Key{Type: scope.Type, Bucket: scope.Bucket})
}

// Props returns every property in force for a bucket, or for a type if the scope names no bucket.
func (r *Request) Props(scope ring.Scope) (Props, error) {
	need := ReadHere
	if scope.Bucket == "" {
		need = SeeType
	}
	scope, err := r.authorizeScope(need, scope)
	if err != nil {
		return nil, err
	}
	p, err := r.service.props(scope.Type, scope.Bucket)
	if err != nil {
		return nil, err
	}
	return p.report(r.service.cfg.Cluster.Replicas()), nil
}

// Overrides lists every named type, and every bucket that overrides something, as far as the caller
// may know of them. A type comes before its buckets. A bucket restored from this goes on inheriting the rest.
func (r *Request) Overrides() (all []Overrides) {
	cluster := r.service.cfg.Cluster
	for _, scope := range cluster.Scopes() {
		visible := r.caller.mayRead(scope.Type, scope.Bucket) || scope.Bucket == "" && r.caller.sees(scope.Type)
		if stored, exists := cluster.Props(scope); visible && exists { // it may have been reset just now
			all = append(all, Overrides{scope, maps.Clone(stored)})
		}
	}
	return all
}

// SetProps merges changes into the overrides of a bucket, or of a type, which it creates if need be.
func (r *Request) SetProps(ctx context.Context, scope ring.Scope, changes Props, timeout time.Duration) error {
	scope, err := r.authorizeScope(AdminHere, scope)
	if err != nil {
		return err
	}
	s, base := r.service, props{named: true}
	if scope.Bucket != "" {
		base, err = s.props(scope.Type, scope.Bucket)
	} else if scope.Type == "" {
		err = badInput("the default type cannot be changed; set properties on a bucket, or create a type")
	}
	if err != nil {
		return err
	}
	replicas := s.cfg.Cluster.Replicas()
	return s.updateProps(ctx, scope, timeout, func(old map[string]string) (map[string]string, error) {
		before := base
		before.own = old
		merged, err := before.merge(changes, replicas)
		if err == nil {
			err = before.checkDatatype(merged, scope.Bucket == "" && len(old) == 0)
		}
		switch {
		case err != nil:
			return nil, err
		case scope.Bucket == "":
			merged["active"] = "true" // a type exists even if it overrides nothing
		case len(merged) == 0:
			merged = nil
		}
		return merged, nil
	})
}

// ResetProps drops all of a bucket's overrides.
func (r *Request) ResetProps(ctx context.Context, scope ring.Scope, timeout time.Duration) error {
	scope, err := r.authorizeScope(AdminHere, scope)
	if err != nil {
		return err
	}
	if scope.Bucket == "" {
		return badInput("only a bucket's properties can be reset; a type cannot be deleted")
	}
	if err := r.service.CheckType(scope.Type); err != nil {
		return err
	}
	return r.service.updateProps(ctx, scope, timeout, func(map[string]string) (map[string]string, error) { return nil, nil })
}

// A refusal is an error of the Cluster that repeating the request will not cure.
type refusal interface {
	error
	Refused()
}

func (s *Service) updateProps(ctx context.Context, scope ring.Scope, timeout time.Duration, update func(old map[string]string) (map[string]string, error)) error {
	return changeCluster(ctx, timeout, func(ctx context.Context) error { return s.cfg.Cluster.UpdateProps(ctx, scope, update) })
}

// changeCluster makes a call to the Cluster within a request's time, and gives its error a kind.
func changeCluster(ctx context.Context, timeout time.Duration, change func(context.Context) error) error {
	timeout, err := CheckTimeout(timeout)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = change(ctx)
	if err == nil {
		return nil
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		return badInput("%v", refused)
	}
	return AsError(err)
}

// merge returns p's own overrides with the changes made. What is already in
// force is never refused, so a fetched document can always be put back, even
// after the type or the cluster's replicas changed under it.
func (p props) merge(changes Props, replicas int) (map[string]string, error) {
	after := p
	after.own = make(map[string]string)
	maps.Copy(after.own, p.own)
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		rule, known := schema[name]
		if !known {
			return nil, badInput("there is no property %.100q; a GET of this path lists them", name)
		}
		value := changes[name]
		stored, err := rule.normal(value, replicas)
		if err != nil && (value == "" || value != p.value(name)) {
			return nil, badInput("the property %s cannot be %.100s: %v", name, value, err)
		}
		if err == nil && stored != "" {
			after.own[name] = stored
		}
	}
	if after.contradictory() && !p.contradictory() {
		return nil, badInput("last_write_wins and dvv_enabled cannot both be true; set one of them to false")
	}
	return after.own, nil
}

func (p props) contradictory() bool { return p.flag("last_write_wins") && p.flag("dvv_enabled") }
