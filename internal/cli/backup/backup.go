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
