package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/service"
)

func overlay(layers ...client.Props) client.Props {
	all := client.Props{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// inherited returns what would be in force for b if nothing were set on b itself.
func inherited(stored map[client.Bucket]client.Props, b client.Bucket) client.Props {
	var ofType client.Props
	if b.Name != "" {
		ofType = stored[client.Bucket{Type: b.Type}]
	}
	props := client.Props{}
	for name, literal := range service.InForce(b.Type != "", literals(ofType), nil) {
		var value any
		_ = json.Unmarshal([]byte(literal), &value) // every literal is JSON
		props[name] = value
	}
	return props
}

func inForce(stored map[client.Bucket]client.Props, b client.Bucket) client.Props {
	return overlay(inherited(stored, b), stored[b])
}

func literals(props client.Props) service.Props {
	all := service.Props{}
	for name, value := range props {
		text, _ := json.Marshal(value) // it came from JSON
		all[name] = string(text)
	}
	return all
}

func keepsSiblings(p client.Props) bool { return literals(p).KeepsSiblings() }

// settings changes the properties of the cluster that is being loaded.
type settings struct {
	job      *Job
	stored   map[client.Bucket]client.Props
	defaults client.Props
}

func (j *Job) newSettings(ctx context.Context) (*settings, error) {
	stored, err := j.client.StoredProps(ctx)
	if err != nil {
		return nil, err
	}
	defaults, err := j.client.Props(ctx, client.Bucket{})
	return &settings{j, stored, defaults}, err
}

// replace leaves b with the wanted properties in force, and the rest as it would inherit them.
func (s *settings) replace(ctx context.Context, b client.Bucket, wanted client.Props) error {
	if len(wanted) == 0 && b.Name != "" {
		if s.stored[b] == nil {
			return nil
		}
		delete(s.stored, b)
		return s.job.client.ResetProps(ctx, b)
	}
	// Resetting first would be tidier, but for a moment the bucket would drop siblings under live writes.
	base, undone := overlay(client.Props{"ttl": 0.0}, s.defaults, inherited(s.stored, b)), client.Props{}
	for name := range s.stored[b] {
		if value, ok := base[name]; ok {
			undone[name] = value
		}
	}
	return s.set(ctx, b, s.fit(b, overlay(undone, wanted)), s.stored[b])
}

// adopt puts the wanted properties in force, setting only those that are not yet.
func (s *settings) adopt(ctx context.Context, b client.Bucket, wanted client.Props) error {
	return s.set(ctx, b, s.fit(b, wanted), overlay(s.defaults, inForce(s.stored, b)))
}

// set sends the properties that differ from have, and creates a type in any case.
func (s *settings) set(ctx context.Context, b client.Bucket, props, have client.Props) error {
	maps.DeleteFunc(props, func(name string, value any) bool { return reflect.DeepEqual(value, have[name]) })
	if len(props) == 0 && (b.Name != "" || s.stored[b] != nil) {
		return nil
	}
	s.stored[b] = overlay(s.stored[b], props)
	return s.job.client.SetProps(ctx, b, props)
}

// fit returns the nearest properties that this cluster accepts.
func (s *settings) fit(b client.Bucket, wanted client.Props) client.Props {
	props := overlay(wanted)
	replicas, _ := s.defaults["n_val"].(float64)
	for _, name := range slices.Sorted(maps.Keys(props)) {
		if n, ok := props[name].(float64); ok && n > replicas && service.CountsCopies(name) {
			s.job.report.Note(fmt.Sprintf("%s had %s %v, which is lowered to this cluster's replicas, %v", b, name, n, replicas))
			props[name] = replicas
		}
	}
	// The cluster refuses to set both of these, but a bucket can end up with both when its type
	// changes. Only last_write_wins has any effect then, so the other is turned off.
	if literals(overlay(inForce(s.stored, b), props)).Contradictory() {
		props["dvv_enabled"] = false
	}
	return props
}
