package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/object/datatype"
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
		l.bytes += contentOf(v).Size()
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
		switch wanted := unexpired(l.wanted[found.Key], time.Now()); {
		case len(wanted) == 0: // the key is left alone, as it may have been written since
			expired++
		case !sameValues(found.Values, wanted):
			ops = append(ops, l.rewrite(found, wanted)...)
			changing++
		}
	}
	refused := map[client.Key]bool{}
	for _, result := range j.client.Batch(ctx, ops) {
		if result.Err != nil && !isKeyRefused(result.Err) {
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

// isKeyRefused reports whether the cluster refuses just this key. Any other error would hit the next keys too.
func isKeyRefused(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return ok && slices.Contains([]int{http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType}, e.Status)
}

// unexpired reuses the memory of values.
func unexpired(values []client.Value, now time.Time) []client.Value {
	return slices.DeleteFunc(values, func(v client.Value) bool { return !v.Expires.IsZero() && !v.Expires.After(now) })
}

// rewrite returns the writes that turn what was found into what is wanted. They all
// carry the one context, so each replaces what was there, and none replaces another.
func (l *loader) rewrite(found client.Object, wanted []client.Value) []client.Op {
	ops := make([]client.Op, len(wanted))
	for i, v := range wanted {
		if v.Expires.IsZero() {
			v.TTL = client.Forever
		}
		ops[i] = client.Op{Verb: client.OpPut, Key: found.Key, Value: v, Context: found.Context, LargeMetadata: l.largeMetadata}
	}
	// A counter may have plain siblings. Its put can replace them, and theirs with a context would replace it.
	if i := slices.IndexFunc(wanted, func(v client.Value) bool { return datatype.IsPortable(contentOf(v)) }); i >= 0 {
		ops[0], ops[i] = ops[i], ops[0]
		for j := range ops[1:] {
			ops[1+j].Context = ""
		}
	}
	return ops
}

// sameValues ignores order, but not repeats.
func sameValues(a, b []client.Value) bool {
	rest := slices.Clone(b)
	for _, v := range a {
		i := slices.IndexFunc(rest, func(w client.Value) bool { return sameValue(v, w) })
		if i < 0 {
			return false
		}
		rest = slices.Delete(rest, i, i+1)
	}
	return len(rest) == 0
}

func sameValue(v, w client.Value) bool {
	return bytes.Equal(v.Data, w.Data) && v.ContentType == w.ContentType && v.Encoding == w.Encoding && v.Expires.Equal(w.Expires) &&
		maps.Equal(v.Meta, w.Meta) && maps.EqualFunc(v.Indexes, w.Indexes, slices.Equal) && slices.Equal(v.Links, w.Links) &&
		reflect.DeepEqual(v.Exact, w.Exact)
}
