package service

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
)

const maxRegexBytes = 4 << 10

// The two indexes that every bucket has. The first has all keys, and the second a range of their names.
const (
	BucketIndex = "$bucket"
	KeyIndex    = "$key"
)

// A Query asks for a bucket's keys, or for a range of one of its indexes. It sees
// every write that was acknowledged by a majority before it began.
type Query struct {
	Type, Bucket string
	// Index is empty to list keys, in order of their names.
	Index string
	// Low and High bound an index's terms, and are included. An empty one is no bound.
	Low, High string
	// Prefix narrows a listing of keys.
	Prefix string
	// TermRegex, unless it is empty, must match an entry's term, or its name if it has no term.
	TermRegex string
	Paging
}

// Paging is what all queries and listings share.
type Paging struct {
	// MaxResults ends the page after so many entries; 0 means no limit.
	MaxResults int
	// Descending reverses the order of the entries.
	Descending bool
	// Continuation is what the page before returned.
	Continuation string
	// Timeout bounds each step, not the whole.
	Timeout time.Duration
}

// An Entry is a bucket, a key, or a key and one of its terms.
type Entry = coordinator.Entry

// HasTerms reports whether the query's entries have terms.
func (q Query) HasTerms() bool {
	return q.Index != "" && !strings.EqualFold(q.Index, BucketIndex) && !strings.EqualFold(q.Index, KeyIndex)
}

// Query passes the entries to emit in order, one or more at a time, and stops at emit's
// first error. It returns a continuation if it has filled the page.
func (r *Request) Query(ctx context.Context, q Query, emit func([]Entry) error) (continuation string, err error) {
	key := KeyOf(q.Type, q.Bucket, "-")
	if err := key.Validate(); err != nil {
		return "", badInput("%v", err)
	}
	if err := r.caller.Authorize(ReadHere, key); err != nil {
		return "", err
	}
	scan := coordinator.Query{Type: key.Type, Bucket: q.Bucket, Low: q.Low, High: q.High, Prefix: q.Prefix}
	if q.HasTerms() {
		scan.Index, err = checkRange(q)
	} else if strings.EqualFold(q.Index, BucketIndex) {
		scan.Low, scan.High = "", ""
	}
	if err != nil {
		return "", badInput("%v", err)
	}
	keep, err := termFilter(q.TermRegex, scan.Index)
	if err != nil {
		return "", err
	}
	return r.page(ctx, scan, q.Paging, keep, emit)
}

// Buckets is Query for those of a type's buckets that hold a value, and that the caller may read.
func (r *Request) Buckets(ctx context.Context, bucketType string, paging Paging, emit func([]Entry) error) (continuation string, err error) {
	bucketType = storedType(bucketType)
	if err := r.caller.Authorize(SeeType, object.Key{Type: bucketType}); err != nil {
		return "", err
	}
	var keep func(Entry) bool
	if !r.caller.mayRead(bucketType, "") {
		keep = func(e Entry) bool { return r.caller.mayRead(bucketType, e.Name) }
	}
	return r.page(ctx, coordinator.Query{Type: bucketType}, paging, keep, emit)
}

// checkRange returns the normal name of the query's index, if its bounds suit that index.
func checkRange(q Query) (string, error) {
	name, err := object.NormalName(q.Index)
	if err != nil {
		return "", err
	}
	if object.IsIntIndex(name) {
		for _, term := range []string{q.Low, q.High} {
			if _, ok := object.NormalInteger(term); !ok && term != "" {
				return "", badInput("the index %.100q takes decimal integers of up to %d characters, not %.40q", name, object.MaxTermBytes, term)
			}
		}
	}
	return name, object.CheckIndexName(name)
}

// termFilter returns nil if every entry is kept.
func termFilter(expression, indexName string) (func(Entry) bool, error) {
	switch {
	case expression == "":
		return nil, nil
	case object.IsIntIndex(indexName):
		return nil, badInput("the parameter term_regex does not apply to an _int index")
	case len(expression) > maxRegexBytes:
		return nil, badInput("the parameter term_regex has %d bytes; the limit is %d", len(expression), maxRegexBytes)
	}
	filter, err := regexp.Compile(expression)
	switch {
	case err != nil:
		return nil, badInput("the parameter term_regex is not an RE2 expression: %.200q", err.Error())
	case indexName == "":
		return func(e Entry) bool { return filter.MatchString(e.Name) }, nil
	default:
		return func(e Entry) bool { return filter.MatchString(e.Term) }, nil
	}
}

// page runs q to the end of its page or of its range, and holds only one step at a time.
func (r *Request) page(ctx context.Context, q coordinator.Query, paging Paging, keep func(Entry) bool, emit func([]Entry) error) (next string, err error) {
	q, err = r.startPage(q, paging)
	if err != nil {
		return "", err
	}
	if err := r.admitQuery(); err != nil {
		return "", err
	}
	defer r.releaseQuery()
	for left, started := paging.MaxResults, false; ; started = true {
		if keep == nil {
			q.Limit = left // with a filter, nobody knows how many entries it takes to fill the page
		}
		step, err := r.service.coordinateQuery(ctx, q, started)
		if err != nil {
			return "", err
		}
		entries := step.Entries
		if keep != nil {
			entries = slices.DeleteFunc(entries, func(e Entry) bool { return !keep(e) })
		}
		if paging.MaxResults > 0 {
			entries = entries[:min(left, len(entries))]
			left -= len(entries)
			if left == 0 {
				next = continuation(q, entries[len(entries)-1].Next)
			}
		}
		if len(entries) > 0 {
			if err := emit(entries); err != nil {
				return "", err
			}
		}
		if next != "" || step.Next == nil {
			return next, nil
		}
		q.From = step.Next
	}
}

// startPage completes q, whose range is set, for its first step.
func (r *Request) startPage(q coordinator.Query, paging Paging) (coordinator.Query, error) {
	s, bucketType := r.service, q.Type
	if err := s.CheckType(bucketType); err != nil {
		return q, err
	}
	if paging.MaxResults < 0 {
		return q, badInput("the parameter max_results is %d; it must be a positive integer", paging.MaxResults)
	}
	if paging.Descending {
		q.Order = index.Descending
	}
	q.ID = r.takeID()
	q.Newest = func(bucket string) bool {
		p, _ := s.props(bucketType, bucket) // the type was found above, and types are never deleted
		return p.settings().lastWriteWins
	}
	var err error
	q.Timeout, err = CheckTimeout(paging.Timeout)
	if err == nil && paging.Continuation != "" {
		q.From, err = parseContinuation(paging.Continuation, q)
	}
	return q, err
}
