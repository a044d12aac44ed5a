package backup

import (
	"context"
	"fmt"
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

func (l *loader) flush(ctx context.Context) error {
	j := l.job
	var ops []client.Op
	var changing, expired int64
	for found, err := range j.client.GetMany(ctx, l.keys) {
		if err != nil {
			return err
		}
		switch wanted := exact.Unexpired(l.wanted[found.Key], time.Now()); {
		case len(wanted) == 0: // the key is left alone, as it may have been written since
			expired++
		case !exact.Same(found.Values, wanted):
			ops = append(ops, exact.Writes(found, wanted, l.largeMetadata)...)
			changing++
		}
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
