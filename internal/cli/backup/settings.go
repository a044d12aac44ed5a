package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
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
	// dry settings change only stored, and list in withheld what they would have sent.
	dry      bool
	withheld []PropsChange
	// quiet is set if dry settings have given the notes already.
	quiet bool
}

// A PropsChange is one change to the properties of a bucket, or of a type if Bucket is empty.
type PropsChange struct {
	Type   api.Bytes `json:"type,omitempty"`
	Bucket api.Bytes `json:"bucket,omitempty"`
	// Create says that the type is new. Reset has the bucket inherit everything, and comes without Set.
	Create bool         `json:"create,omitempty"`
	Reset  bool         `json:"reset,omitempty"`
	Set    client.Props `json:"set,omitzero"`
}

func (s *settings) send(ctx context.Context, b client.Bucket, change PropsChange) error {
	switch {
	case s.dry:
		change.Type, change.Bucket = api.Bytes(b.Type), api.Bytes(b.Name)
		s.withheld = append(s.withheld, change)
		return nil
	case change.Reset:
		return s.job.client.ResetProps(ctx, b)
	}
	return s.job.client.SetProps(ctx, b, change.Set)
}

func (s *settings) notef(format string, args ...any) {
	if !s.quiet {
		s.job.report.Note(fmt.Sprintf(format, args...))
	}
}

func (j *Job) newSettings(ctx context.Context) (*settings, error) {
	stored, err := j.client.StoredProps(ctx)
	if err != nil {
		return nil, err
	}
	defaults, err := j.client.Props(ctx, client.Bucket{})
	return &settings{job: j, stored: stored, defaults: defaults}, err
}

// base returns every property as it would be if nothing were set on b itself.
func (s *settings) base(stored map[client.Bucket]client.Props, b client.Bucket) client.Props {
	return overlay(client.Props{"ttl": 0.0}, s.defaults, inherited(stored, b))
}

// drift returns what a bucket inherited under the saved settings, wherever it would
// now inherit something else. Without those it might, for one, drop its siblings.
func (s *settings) drift(saved map[client.Bucket]client.Props, b client.Bucket) client.Props {
	then, now := s.base(saved, b), s.base(s.stored, b)
	maps.DeleteFunc(then, func(name string, value any) bool {
		n, isNumber := value.(float64)
		most, limited := s.ceiling(client.Bucket{Type: b.Type}, name)
		return reflect.DeepEqual(value, now[name]) || isNumber && limited && n > most && now[name] == most
	})
	return then
}

// inUse reports whether a bucket has properties of its own, or a key.
func (s *settings) inUse(ctx context.Context, b client.Bucket) (bool, error) {
	if s.stored[b] != nil {
		return true, nil
	}
	if slices.ContainsFunc(s.withheld, func(c PropsChange) bool { return c.Create && string(c.Type) == b.Type }) {
		return false, nil
	}
	for _, err := range s.job.client.Keys(ctx, client.KeyQuery{Bucket: b}) {
		return true, err
	}
	return false, nil
}

// replace leaves b with the wanted properties in force, and the rest as it would inherit them.
func (s *settings) replace(ctx context.Context, b client.Bucket, wanted client.Props) error {
	if len(wanted) == 0 && b.Name != "" {
		if s.stored[b] == nil {
			return nil
		}
		delete(s.stored, b)
		return s.send(ctx, b, PropsChange{Reset: true})
	}
	// Resetting first would be tidier, but for a moment the bucket would drop siblings under live writes.
	base, undone := s.base(s.stored, b), client.Props{}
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
	change := PropsChange{Create: b.Name == "" && s.stored[b] == nil, Set: props}
	s.stored[b] = overlay(s.stored[b], props)
	return s.send(ctx, b, change)
}

// ceiling returns the greatest number that a property of b can be given here, if there is one.
func (s *settings) ceiling(b client.Bucket, name string) (most float64, limited bool) {
	switch {
	case service.CountsCopies(name):
		most, limited = s.defaults["n_val"].(float64)
	case name == "hll_precision": // it never rises
		ofType := inherited(s.stored, client.Bucket{Type: b.Type, Name: "any"})
		most, limited = overlay(ofType, s.stored[b])[name].(float64)
	}
	return most, limited
}

// fit returns the nearest properties that this cluster accepts.
func (s *settings) fit(b client.Bucket, wanted client.Props) client.Props {
	props := overlay(wanted)
	for _, name := range slices.Sorted(maps.Keys(props)) {
		most, limited := s.ceiling(b, name)
		if n, ok := props[name].(float64); ok && limited && n > most {
			s.notef("%s had %s %v, which is lowered to %v, the most that it can have in this cluster", b, name, n, most)
			props[name] = most
		}
	}
	// The cluster refuses to set both of these, but a bucket can end up with both when its type
	// changes. Only last_write_wins has any effect then, so the other is turned off.
	if literals(overlay(inForce(s.stored, b), props)).Contradictory() {
		props["dvv_enabled"] = false
	}
	return props
}
