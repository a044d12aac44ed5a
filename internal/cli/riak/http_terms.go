package riak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/object"
)

// separator is what Riak puts between the terms on one line. It may be within a term too.
const separator = ", "

// terms returns those that the lines of an index's header stand for.
//
// "Smith, John" is one term or two, and a header loses the spaces around a term. Only the
// index itself can tell. If it cannot be queried, a line is trusted unless it is ambiguous.
func (p *overHTTP) terms(ctx context.Context, key client.Key, index string, lines []string, from part) ([]string, error) {
	line := strings.Join(lines, separator)
	if from.kvd || object.IsIntIndex(index) {
		return object.TermSeparator.Split(line, -1), nil
	}
	known := p.indexes.rowsOf(key.Bucket, index, func() (rows, error) { return p.scan(ctx, key.Bucket, index) })
	all, err := known()
	switch {
	case err != nil && from.alone && slices.ContainsFunc(lines, func(l string) bool { return strings.Contains(l, separator) }):
		return nil, fmt.Errorf("%.100q in %s may be one term or several, and the index cannot say (%w)%s", line, index, err, usePB)
	case err != nil:
		return lines, nil //nolint:nilerr // some of Riak's backends store terms, and have no index
	}
	terms := slices.DeleteFunc(slices.Clone(lines), func(term string) bool { return !all.has(key.Name, term) })
	if from.alone {
		terms = all.within(key.Name, line)
	}
	if len(strings.Join(terms, separator)) != len(line) {
		return nil, fmt.Errorf("%.100q is not what the index %s has for it: the key has changed, or a header cannot carry the term%s", line, index, usePB)
	}
	return terms, nil
}

// rows holds a hash of each key and term of an index, which takes far less memory than they would.
type rows map[uint64]struct{}

func rowHash(key, term string) uint64 {
	return xxhash.Sum64String(fmt.Sprint(len(key), " ", key, term))
}

func (r rows) has(key, term string) bool {
	_, ok := r[rowHash(key, term)]
	return ok
}

// within returns those of a key's terms that lie between separators in a line.
func (r rows) within(key, line string) (terms []string) {
	pieces := strings.Split(line, separator)
	for first := range pieces {
		for end := first + 1; end <= len(pieces); end++ {
			term := strings.Join(pieces[first:end], separator)
			if r.has(key, term) {
				terms = append(terms, term)
			}
			if len(term) > object.MaxTermBytes {
				break
			}
		}
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}

// indexes remembers those of one bucket, as buckets are copied one at a time.
type indexes struct {
	mu     sync.Mutex
	bucket client.Bucket
	named  map[string]func() (rows, error)
}

// rowsOf returns a function that calls scan, unless the index has been scanned before.
func (x *indexes) rowsOf(b client.Bucket, index string, scan func() (rows, error)) func() (rows, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.bucket != b {
		x.bucket, x.named = b, map[string]func() (rows, error){}
	}
	if x.named[index] == nil {
		x.named[index] = sync.OnceValues(scan)
	}
	return x.named[index]
}

// scan reads a whole _bin index, a page at a time.
func (p *overHTTP) scan(ctx context.Context, b client.Bucket, index string) (rows, error) {
	query := path(b) + "/index/" + url.QueryEscape(index) + "/%00/%FF%FF%FF%FF?return_terms=true&max_results=5000"
	all := rows{}
	for next := ""; ; {
		a, err := p.ask(ctx, query+next, jsonType)
		if err != nil {
			return nil, err
		}
		var page struct {
			Results      []map[string]string `json:"results"`
			Continuation string              `json:"continuation"`
		}
		if a.Status != http.StatusOK || json.Unmarshal(a.Body, &page) != nil {
			return nil, failure(a)
		}
		for _, result := range page.Results {
			for term, key := range result {
				all[rowHash(key, term)] = struct{}{}
			}
		}
		switch {
		case len(all) == 0:
			return nil, errors.New("it is empty")
		case page.Continuation == "" || len(page.Results) == 0:
			return all, nil
		}
		next = "&continuation=" + url.QueryEscape(page.Continuation)
	}
}
