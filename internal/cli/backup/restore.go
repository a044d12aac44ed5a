package backup

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/kvd/kvd/client"
)

// RestoreOptions say what to restore, and who is asked first. The zero value restores everything at once.
type RestoreOptions struct {
	Selection
	// Review, if set, is shown what would change before anything does. Its error ends the restore.
	Review func(Preview) error
}

// A Preview says what a restore would do. It cannot foresee a key that the cluster refuses. It compares
// keys as they read now, so siblings that last-write-wins hides, and that the restored properties will show, count as missing.
type Preview struct {
	// Keys is all that are selected. Of those, Create have no value in the cluster, and Overwrite have another.
	Keys      int64 `json:"keys"`
	Create    int64 `json:"create"`
	Overwrite int64 `json:"overwrite"`
	Unchanged int64 `json:"unchanged"`
	Expired   int64 `json:"expired"`

	Props []PropsChange `json:"props"`
}

// Restore reads a backup to check all of it, for a review again to compare it with the cluster, and then to load it.
func (j *Job) Restore(ctx context.Context, file io.ReadSeeker, o RestoreOptions) error {
	found, err := j.survey(ctx, file, o.Selection)
	if err != nil {
		return fmt.Errorf("%w; nothing was written", err)
	}
	if o.Review != nil {
		preview, err := j.preview(ctx, file, found)
		if err != nil {
			return err
		}
		if err := o.Review(preview); err != nil {
			return err
		}
	}
	// The properties are read again, as a review can take any time.
	target, err := j.newSettings(ctx)
	if err != nil {
		return err
	}
	target.quiet = o.Review != nil
	j.report.Stage("Restoring", found.keys)
	r := &restorer{ctx: ctx, file: found, target: target, loader: loader{job: j, largeMetadata: true}}
	return r.run(file)
}

// preview is the restore itself, with settings and a loader that only take note.
func (j *Job) preview(ctx context.Context, file io.ReadSeeker, found *survey) (Preview, error) {
	trial := &Job{client: j.client, report: j.report}
	target, err := trial.newSettings(ctx)
	if err != nil {
		return Preview{}, err
	}
	target.dry = true
	j.report.Stage("Comparing", found.keys)
	r := &restorer{ctx: ctx, file: found, target: target, loader: loader{job: trial, dry: true, newTypes: map[string]bool{}}}
	for b := range found.saved {
		if b.Name == "" && target.stored[b] == nil {
			r.loader.newTypes[b.Type] = true
		}
	}
	err = r.run(file)
	c := trial.counts
	return Preview{
		Keys: c.Keys, Create: c.Written - r.loader.replaced, Overwrite: r.loader.replaced, Unchanged: c.Unchanged, Expired: c.Expired,
		Props: append([]PropsChange{}, target.withheld...),
	}, err
}

// A restorer takes the selected part of a backup to a cluster.
type restorer struct {
	ctx    context.Context
	file   *survey
	target *settings
	loader loader
}

func (r *restorer) run(file io.ReadSeeker) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := r.checkDatatypes(); err != nil {
		return err
	}
	if err := r.restoreProps(); err != nil {
		return err
	}
	if err := readArchive(file, r); err != nil {
		return err
	}
	return r.loader.finish(r.ctx)
}

// checkDatatypes refuses a type that exists, and cannot hold what the backup has in it.
func (r *restorer) checkDatatypes() error {
	selected := r.file.selection.Type
	for _, b := range slices.SortedFunc(maps.Keys(r.file.saved), typesFirst) {
		now, exists := r.target.stored[b]
		if b.Name == "" && exists && (selected == nil || *selected == b.Type) && now["datatype"] != r.file.saved[b]["datatype"] {
			return fmt.Errorf("the type %q exists here with another datatype than it has in the backup, and a type's datatype never changes; nothing was written", b.Type)
		}
	}
	return nil
}

func (r *restorer) restoreProps() error {
	selection, saved := r.file.selection, r.file.saved
	for _, b := range slices.SortedFunc(maps.Keys(saved), typesFirst) {
		if len(selection.Buckets) == 0 && selection.covers(b) {
			if err := r.target.replace(r.ctx, b, saved[b]); err != nil {
				return err
			}
		}
	}
	for _, name := range selection.Buckets {
		if err := r.restoreBucketProps(client.Bucket{Type: *selection.Type, Name: name}); err != nil {
			return err
		}
	}
	return nil
}

// restoreBucketProps serves a bucket that was selected by name. Its type is shared with
// buckets that were not, so that is created if it is missing, and is otherwise left alone.
func (r *restorer) restoreBucketProps(b client.Bucket) error {
	selection, saved := r.file.selection, r.file.saved
	if itsType := (client.Bucket{Type: b.Type}); b.Type != "" && r.target.stored[itsType] == nil {
		if err := r.target.replace(r.ctx, itsType, saved[itsType]); err != nil {
			return err
		}
	}
	into := selection.destination(b)
	wanted := overlay(r.target.drift(saved, b), saved[b])
	if len(selection.Keys) == 0 {
		return r.target.replace(r.ctx, into, wanted)
	}
	// Likewise, single keys leave alone the properties that other keys live under.
	switch used, err := r.target.inUse(r.ctx, into); {
	case err != nil:
		return err
	case !used:
		return r.target.replace(r.ctx, into, wanted)
	case r.file.needsSiblings != nil && !keepsSiblings(inForce(r.target.stored, into)):
		return fmt.Errorf("%s needs a bucket that keeps siblings, and %s does not; give that allow_mult=true and last_write_wins=false, "+
			"or restore --into a new bucket; nothing was written", r.file.needsSiblings, into)
	}
	return nil
}

func (*restorer) settings(client.Bucket, client.Props) error { return nil }

// bucket resets one that had no properties of its own. All others are done by now.
func (r *restorer) bucket(b client.Bucket) error {
	if selection := r.file.selection; len(selection.Buckets) > 0 || !selection.covers(b) || r.file.saved[b] != nil {
		return nil
	}
	return r.target.replace(r.ctx, b, nil)
}

func (r *restorer) object(o client.Object) error {
	if !r.file.selection.holds(o.Key) {
		return r.ctx.Err()
	}
	o.Key.Bucket = r.file.selection.destination(o.Key.Bucket)
	return r.loader.add(r.ctx, o)
}
