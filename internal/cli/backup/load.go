package backup

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/exact"
)

// loadBytes bounds the values that wait in memory, beside one key of any size.
const loadBytes = 8 << 20

// A loader gives keys exactly the values that it is handed, a batch at a time.
type loader struct {
	job    *Job
	keys   []client.Key
	wanted map[client.Key][]client.Value
	bytes  int
	// largeMetadata is set for a backup, which must restore whatever the cluster held.
	largeMetadata bool

	// A dry loader counts as if it wrote. newTypes are those that would have been created for it.
	dry      bool
	newTypes map[string]bool
	// replaced counts the keys that are to be written and have a value.
	replaced int64
}

// add takes values in the form in which a read returns them.
func (l *loader) add(ctx context.Context, o client.Object) error {
	if _, repeated := l.wanted[o.Key]; repeated || len(l.keys) == keysPerRead || l.bytes >= loadBytes {
		if err := l.flush(ctx); err != nil {
			return err
		}
	}
	if l.wanted == nil {
		l.wanted = map[client.Key][]client.Value{}
	}
	l.keys, l.wanted[o.Key] = append(l.keys, o.Key), o.Values
	for _, v := range o.Values {
		l.bytes += exact.Content(v).Size()
	}
	return nil
}

func (l *loader) finish(ctx context.Context) error {
	if err := l.flush(ctx); err != nil {
		return err
	}
	if j := l.job; j.counts.Failed > 0 {
		return fmt.Errorf("%d of %d keys could not be loaded (%s); the others were", j.counts.Failed, j.counts.Keys, j.named())
	}
	return nil
}

// read yields what the cluster holds of each waiting key.
func (l *loader) read(ctx context.Context) iter.Seq2[client.Object, error] {
	return func(yield func(client.Object, error) bool) {
		var readable []client.Key
		for _, key := range l.keys {
			if !l.newTypes[key.Bucket.Type] {
				readable = append(readable, key)
			} else if !yield(client.Object{Key: key}, nil) {
				return
			}
		}
		l.job.client.GetMany(ctx, readable)(yield)
	}
}

func (l *loader) flush(ctx context.Context) error {
	j := l.job
	var ops []client.Op
	var changing, expired int64
	for found, err := range l.read(ctx) {
		if err != nil {
			return err
		}
		switch wanted := exact.Unexpired(l.wanted[found.Key], time.Now()); {
		case len(wanted) == 0: // the key is left alone, as it may have been written since
			expired++
		case !exact.Same(found.Values, wanted):
			ops = append(ops, exact.Writes(found, wanted, l.largeMetadata)...)
			changing++
			if len(found.Values) > 0 {
				l.replaced++
			}
		}
	}
	if l.dry {
		ops = nil
	}
	refused := map[client.Key]bool{}
	for _, result := range j.client.Batch(ctx, ops) {
		if result.Err != nil && !exact.KeyRefused(result.Err) {
			return result.Err
		}
		if result.Err != nil && !refused[result.Object.Key] {
			refused[result.Object.Key] = true
			j.skip(result.Err)
		}
	}
	j.counts.Keys += int64(len(l.keys))
	j.counts.Written += changing - int64(len(refused))
	j.counts.Unchanged += int64(len(l.keys)) - changing - expired
	j.counts.Expired += expired
	j.report.Advance(len(l.keys))
	l.keys, l.bytes = l.keys[:0], 0
	clear(l.wanted)
	return nil
}
