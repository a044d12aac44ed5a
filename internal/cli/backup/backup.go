package backup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/kvd/kvd/client"
)

// Backup writes every type, setting and key of the cluster. It is no snapshot:
// each key is as it was at some moment while the backup ran.
func (j *Job) Backup(ctx context.Context, w io.Writer) error {
	stored, err := j.client.StoredProps(ctx)
	if err != nil {
		return err
	}
	archive, err := newArchiveWriter(w)
	if err != nil {
		return err
	}
	types := []string{""}
	for _, b := range slices.SortedFunc(maps.Keys(stored), typesFirst) {
		if b.Name == "" {
			types = append(types, b.Type)
		}
		if err := archive.write(item{Settings: scopeOf(b, stored[b])}); err != nil {
			return err
		}
	}
	j.report.Stage("Backing up", -1)
	for _, bucketType := range types {
		for bucket, err := range j.client.Buckets(ctx, bucketType) {
			if err != nil {
				return err
			}
			if err := j.backUpBucket(ctx, archive, bucket, keepsSiblings(inForce(stored, bucket))); err != nil {
				return err
			}
		}
	}
	return archive.finish()
}

func typesFirst(a, b client.Bucket) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
}

func (j *Job) backUpBucket(ctx context.Context, archive *archiveWriter, bucket client.Bucket, siblings bool) error {
	if err := archive.write(item{Bucket: scopeOf(bucket, nil)}); err != nil {
		return err
	}
	return j.save(ctx, bucket, func(o client.Object) error {
		if len(o.Values) > 1 && !siblings { // the saved settings would drop all but one
			return fmt.Errorf("the bucket %s began to keep siblings during the backup; run it again", bucket)
		}
		return archive.write(item{Record: RecordOf(o)})
	})
}

// Restore reads a backup twice: to check all of it, and then to load it.
func (j *Job) Restore(ctx context.Context, file io.ReadSeeker) error {
	total, err := j.Verify(ctx, file)
	if err != nil {
		return fmt.Errorf("%w; nothing was written", err)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	settings, err := j.newSettings(ctx)
	if err != nil {
		return err
	}
	j.report.Stage("Restoring", total)
	r := &restorer{ctx: ctx, target: settings, loader: loader{job: j, largeMetadata: true}, saved: map[client.Bucket]bool{}}
	if err := readArchive(file, r); err != nil {
		return err
	}
	return r.loader.finish(ctx)
}

// Verify checks that a backup is whole, and returns how many keys it holds. It needs no cluster.
func (j *Job) Verify(ctx context.Context, file io.Reader) (int64, error) {
	j.report.Stage("Checking", -1)
	v := &verifier{ctx: ctx, report: j.report}
	err := readArchive(file, v)
	return v.keys, err
}

type verifier struct {
	ctx    context.Context
	report Reporter
	keys   int64
}

func (*verifier) settings(client.Bucket, client.Props) error { return nil }

func (*verifier) bucket(client.Bucket) error { return nil }

func (v *verifier) object(client.Object) error {
	v.keys++
	v.report.Advance(1)
	return v.ctx.Err()
}

type restorer struct {
	ctx    context.Context
	target *settings
	loader loader
	saved  map[client.Bucket]bool // has settings in the file
}

func (r *restorer) settings(b client.Bucket, props client.Props) error {
	r.saved[b] = true
	return r.target.replace(r.ctx, b, props)
}

func (r *restorer) bucket(b client.Bucket) error {
	if r.saved[b] {
		return nil
	}
	return r.target.replace(r.ctx, b, nil)
}

func (r *restorer) object(o client.Object) error { return r.loader.add(r.ctx, o) }
