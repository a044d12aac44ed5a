package backup

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/riak"
	"github.com/kvd/kvd/internal/service"
)

// riakReaders is how many keys are read from Riak at once.
const riakReaders = 8

// carriedProps mean the same in kvd as in Riak, as do those that count copies.
var carriedProps = []string{"allow_mult", "last_write_wins", "dvv_enabled", "notfound_ok", "basic_quorum", "sync_on_write", "datatype", "hll_precision"}

// lostProps are features that kvd lacks, with the values that turn them off.
var lostProps = []struct {
	name string
	off  any
}{{"precommit", []any{}}, {"postcommit", []any{}}, {"search", false}, {"search_index", "_dont_index_"}, {"consistent", false}, {"write_once", false}}

// FromRiak copies buckets of one type, or all of them if none is named, with their properties.
// It keeps no state: after an interruption, the keys that already match are left alone.
func (j *Job) FromRiak(ctx context.Context, source *riak.Server, bucketType string, buckets []string, limits Limits) error {
	target, err := j.newSettings(ctx)
	if err != nil {
		return err
	}
	j.namesAll = true
	m := &migration{job: j, source: source, target: target, limits: limits, loader: loader{job: j}}
	if scope := (client.Bucket{Type: bucketType}); bucketType != "" && target.stored[scope] == nil {
		if err := m.copyProps(ctx, scope); err != nil {
			return err
		}
	}
	list := func(visit func(string) error) error {
		if len(buckets) == 0 {
			return source.Buckets(ctx, bucketType, visit)
		}
		for _, name := range buckets {
			if err := visit(name); err != nil {
				return err
			}
		}
		return nil
	}
	copied := map[string]bool{} // Riak may list a bucket once for each vnode
	if err := spooled(list, func(names *spool) error {
		return names.each(func(name string) error {
			if copied[name] {
				return nil
			}
			copied[name] = true
			if name == "" {
				j.skip(errors.New("a bucket has an empty name, which no request can give"))
				return nil
			}
			return m.copyBucket(ctx, client.Bucket{Type: bucketType, Name: name})
		})
	}); err != nil {
		return err
	}
	if caveat := source.Caveat(); caveat != "" {
		j.report.Note(caveat)
	}
	return m.loader.finish(ctx)
}

type migration struct {
	job    *Job
	source *riak.Server
	target *settings
	limits Limits
	loader loader
}

func (m *migration) copyProps(ctx context.Context, b client.Bucket) error {
	theirs, err := m.source.Props(ctx, b)
	if err != nil {
		return err
	}
	if kind := theirs["datatype"]; b.Name != "" && kind != inForce(m.target.stored, b)["datatype"] {
		return fmt.Errorf("the type %q exists here with another datatype than it has in Riak, and a type's datatype never changes", b.Type)
	}
	for _, lost := range lostProps {
		if value, ok := theirs[lost.name]; ok && !reflect.DeepEqual(value, lost.off) {
			m.job.report.Note(fmt.Sprintf("%s has the property %s, which kvd cannot honour and does not copy", b, lost.name))
		}
	}
	wanted := client.Props{}
	for name, value := range theirs {
		if slices.Contains(carriedProps, name) || service.CountsCopies(name) {
			wanted[name] = value
		}
	}
	return m.target.adopt(ctx, b, wanted)
}

func (m *migration) copyBucket(ctx context.Context, b client.Bucket) error {
	if err := m.copyProps(ctx, b); err != nil {
		return err
	}
	rules := rulesFor(inForce(m.target.stored, b), m.limits)
	m.job.report.Stage("Listing "+b.String(), -1)
	return spooled(func(visit func(string) error) error {
		return m.source.Keys(ctx, b, func(name string) error {
			m.job.report.Advance(1)
			return visit(name)
		})
	}, func(names *spool) error {
		m.job.report.Stage("Copying "+b.String(), names.count)
		if err := m.copyKeys(ctx, b, names, rules); err != nil {
			return err
		}
		return m.loader.flush(ctx)
	})
}

func (m *migration) copyKeys(ctx context.Context, b client.Bucket, names *spool, rules rules) error {
	type fetched struct {
		object client.Object
		err    error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan fetched)
	var listErr error
	go func() {
		defer close(results)
		var readers errgroup.Group
		readers.SetLimit(riakReaders)
		listErr = names.each(func(name string) error {
			readers.Go(func() error {
				values, err := m.source.Get(ctx, b.Key(name))
				results <- fetched{client.Object{Key: b.Key(name), Values: values}, err}
				return nil
			})
			return ctx.Err()
		})
		_ = readers.Wait() // their errors go with their results
	}()

	var err error
	for r := range results { // to the end, so that every reader has stopped
		if err != nil {
			continue
		}
		err = m.take(ctx, r.object, r.err, rules)
		if err != nil {
			cancel()
		}
	}
	if err != nil {
		return err
	}
	return listErr
}

func (m *migration) take(ctx context.Context, o client.Object, err error, rules rules) error {
	switch {
	case err != nil && !errors.Is(err, riak.ErrUnreadable):
		return fmt.Errorf("cannot read %s: %w", o.Key, err)
	case err == nil && len(o.Values) == 0: // Riak lists tombstones
		m.job.report.Advance(1)
		return nil
	case err == nil:
		err = rules.admit(o)
	}
	if err != nil {
		m.job.counts.Keys++
		m.job.report.Advance(1)
		m.job.skip(fmt.Errorf("%s: %w", o.Key, err))
		return nil
	}
	return m.loader.add(ctx, o)
}
