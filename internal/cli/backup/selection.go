package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/exact"
	"github.com/kvd/kvd/object/datatype"
)

// A Selection is a part of a backup. The zero Selection is all of it, and each field narrows the one before.
type Selection struct {
	// Type is "" for the default type. It must be set if Buckets is.
	Type    *string
	Buckets []string
	// Keys and Into need exactly one bucket. Into is the name that this gets, in the same type.
	Keys []string
	Into string
}

// covers reports whether a bucket is selected, or a type is as a whole.
func (s Selection) covers(b client.Bucket) bool {
	return s.Type == nil || *s.Type == b.Type && (len(s.Buckets) == 0 || slices.Contains(s.Buckets, b.Name))
}

func (s Selection) holds(k client.Key) bool {
	return s.covers(k.Bucket) && (len(s.Keys) == 0 || slices.Contains(s.Keys, k.Name))
}

// destination returns where a selected bucket goes.
func (s Selection) destination(b client.Bucket) client.Bucket {
	return client.Bucket{Type: b.Type, Name: cmp.Or(s.Into, b.Name)}
}

// Verify checks that a backup is whole and has all that is selected, and returns how many keys that is. It needs no cluster.
func (j *Job) Verify(ctx context.Context, file io.Reader, selection Selection) (int64, error) {
	found, err := j.survey(ctx, file, selection)
	return found.keys, err
}

// A survey is what a first reading finds out about a backup.
type survey struct {
	ctx       context.Context
	report    Reporter
	selection Selection

	// saved has the settings of all types and buckets, selected or not.
	saved map[client.Bucket]client.Props
	keys  int64
	// matched has the selected names that the file has.
	matchedType                 bool
	matchedBuckets, matchedKeys map[string]bool
	// otherType has, for a selected bucket's name, another type with such a bucket.
	otherType map[string]string
	// needsSiblings is a selected key that a last-write-wins bucket could not hold, if there is one.
	needsSiblings *client.Key
}

func (j *Job) survey(ctx context.Context, file io.Reader, selection Selection) (*survey, error) {
	j.report.Stage("Checking", -1)
	s := &survey{
		ctx: ctx, report: j.report, selection: selection, saved: map[client.Bucket]client.Props{},
		matchedBuckets: map[string]bool{}, matchedKeys: map[string]bool{}, otherType: map[string]string{},
	}
	if err := readArchive(file, s); err != nil {
		return s, err
	}
	return s, s.checkMatches()
}

func (s *survey) settings(b client.Bucket, props client.Props) error {
	s.saved[b] = overlay(props)
	return s.bucket(b)
}

func (s *survey) bucket(b client.Bucket) error {
	if s.selection.Type == nil {
		return nil
	}
	ofType := b.Type == *s.selection.Type
	s.matchedType = s.matchedType || ofType
	if named := slices.Contains(s.selection.Buckets, b.Name); named && ofType {
		s.matchedBuckets[b.Name] = true
	} else if named {
		s.otherType[b.Name] = cmp.Or(b.Type, "default")
	}
	return nil
}

func (s *survey) object(o client.Object) error {
	s.report.Advance(1)
	if !s.selection.holds(o.Key) {
		return s.ctx.Err()
	}
	s.keys++
	if len(s.selection.Keys) > 0 {
		s.matchedKeys[o.Key.Name] = true
		// An old counter is one only where siblings are kept.
		values := exact.Unexpired(o.Values, time.Now())
		if len(values) > 1 || len(values) == 1 && datatype.IsPortable(exact.Content(values[0])) && keepsSiblings(inForce(s.saved, o.Key.Bucket)) {
			s.needsSiblings = &o.Key
		}
	}
	return s.ctx.Err()
}

// checkMatches refuses a name that selects nothing, which is most likely mistyped.
func (s *survey) checkMatches() error {
	if s.selection.Type == nil {
		return nil
	}
	bucketType := *s.selection.Type
	var missing []error
	for _, name := range s.selection.Buckets {
		b := client.Bucket{Type: bucketType, Name: name}
		switch other, elsewhere := s.otherType[name]; {
		case !s.matchedBuckets[name] && elsewhere:
			missing = append(missing, fmt.Errorf("the backup has no bucket %s, but one of that name with --type %q", b, other))
		case !s.matchedBuckets[name]:
			missing = append(missing, fmt.Errorf("the backup has no bucket %s", b))
		default:
			for _, key := range s.selection.Keys {
				if !s.matchedKeys[key] {
					missing = append(missing, fmt.Errorf("the backup has no key %s", b.Key(key)))
				}
			}
		}
	}
	if len(missing) == 0 && !s.matchedType {
		return fmt.Errorf("the backup has nothing of the type %q", cmp.Or(bucketType, "default"))
	}
	return errors.Join(missing...)
}
