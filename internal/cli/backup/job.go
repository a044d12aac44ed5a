// Package backup moves keys in bulk between a cluster and a backup, JSON Lines,
// or a Riak server. It owns the two file formats.
//
// Everything is streamed through the client's batches. Loading makes new writes,
// so it needs nothing of the cluster that the data came from.
package backup

import (
	"context"
	"fmt"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/exact"
)

// maxNamedFailures is how many bad lines or keys are named. The rest are only counted.
const maxNamedFailures = 20

// A Job is one backup, restore, export or import.
type Job struct {
	client *client.Client
	report Reporter
	counts Counts
	// namesAll lifts maxNamedFailures, for a source in which the operator cannot find the others.
	namesAll bool
}

// A Reporter hears how a job is going, from one goroutine at a time.
type Reporter interface {
	// Stage begins a part of the work, of so many keys; -1 if that is not known.
	Stage(name string, keys int64)
	// Advance says that so many more keys are done.
	Advance(keys int)
	// Note is something that the operator should know. It may hold any text.
	Note(text string)
}

// Counts say what a job has done.
type Counts struct {
	// Keys is all that were saved or loaded.
	Keys int64 `json:"keys"`
	// Of those loaded: written, left alone because they matched, and not taken.
	Written   int64 `json:"written"`
	Unchanged int64 `json:"unchanged"`
	Failed    int64 `json:"failed"`
	// Expired is those left alone because all their values in the source had expired.
	Expired int64 `json:"expired,omitzero"`
}

// New returns a job. It asks a majority of owners, whatever a bucket's quorums are.
func New(c *client.Client, report Reporter) *Job {
	return &Job{report: report, client: exact.AtMajority(c)}
}

// Counts returns what the job has done, also if it failed.
func (j *Job) Counts() Counts { return j.counts }

// skip records something that cannot be taken, which is no reason to leave the rest.
func (j *Job) skip(err error) {
	j.counts.Failed++
	if j.namesAll || j.counts.Failed <= maxNamedFailures {
		j.report.Note(err.Error())
	}
}

func (j *Job) named() string {
	if !j.namesAll && j.counts.Failed > maxNamedFailures {
		return fmt.Sprintf("the first %d are named above", maxNamedFailures)
	}
	return "see above"
}

// keysPerRead is as many as one batch takes.
const keysPerRead = 1000

// save visits each key of a bucket that holds a value.
func (j *Job) save(ctx context.Context, bucket client.Bucket, visit func(client.Object) error) error {
	var keys []client.Key
	flush := func() error {
		for object, err := range j.client.GetMany(ctx, keys) {
			if err != nil {
				return err
			}
			if len(object.Values) == 0 { // gone since it was listed
				continue
			}
			if err := visit(object); err != nil {
				return err
			}
			j.counts.Keys++
			j.report.Advance(1)
		}
		keys = keys[:0]
		return nil
	}
	for key, err := range j.client.Keys(ctx, client.KeyQuery{Bucket: bucket}) {
		if err != nil {
			return err
		}
		keys = append(keys, key)
		if len(keys) == keysPerRead {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}
