package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/kvd/kvd/test/internal/history"
)

const (
	indexName   = "t_bin"
	indexHeader = "X-Riak-Index-" + indexName
	// lastTerm is above every value's terms.
	lastTerm = "z"
)

// sharedTerms are few, so that a write often has the term of what it replaces.
var sharedTerms = []string{"a", "b", "c"}

// newTerms returns a term that other values have too, and one that names the write.
func (s *Session) newTerms(write string) []string {
	return []string{pick(s.random, sharedTerms), pick(s.random, sharedTerms) + "-" + write}
}

// ListKeys lists the target's bucket, whole or in pages, in either order.
func ListKeys(s *Session, t Target) { s.query(t, "", "", pick(s.random, []int{0, 1, 2}), s.pause) }

// FindTerms asks the target's bucket for a range of terms, whole or in pages, in either order. It needs Config.Indexed.
func FindTerms(s *Session, t Target) {
	low := pick(s.random, sharedTerms)
	s.query(t, low, pick(s.random, []string{low, low + lastTerm, lastTerm}), pick(s.random, []int{0, 0, 2, 5}), s.pause)
}

// query records page after page, each through another node, and reports whether it got the last. A size of zero asks for one page.
func (s *Session) query(target Target, low, high string, size int, goOn func() bool) bool {
	page := history.Page{Client: s.id, Low: low, High: high, Descending: s.random.IntN(2) == 0}
	for _, t := range s.run.Targets() {
		if t.Key.bucketPath() == target.Key.bucketPath() {
			page.Keys = append(page.Keys, t.String())
		}
	}
	path, params := target.Key.bucketPath()+"/keys", url.Values{"keys": {"true"}}
	if high != "" {
		path, params = fmt.Sprintf("%s/index/%s/%s/%s", target.Key.bucketPath(), indexName, low, high), url.Values{"return_terms": {"true"}}
	}
	params.Set("timeout", strconv.FormatInt(s.run.cfg.Timeout.Milliseconds(), 10))
	if page.Descending {
		params.Set("order", "desc")
	}
	if size > 0 {
		params.Set("max_results", strconv.Itoa(size))
	}
	for goOn() {
		page.Node, page.Start = s.nextURL(), time.Since(s.run.Began)
		answer, id, err := s.fetchPage(page.Node, path, params)
		if err != nil {
			s.lastNote = err.Error()
			return false
		}
		page.End, page.RequestID = time.Since(s.run.Began), id
		page.Rows, page.More = answer.rows(target.Key), answer.Continuation != ""
		if s.run.recordPage(page); !page.More {
			return true
		}
		if len(page.Rows) > 0 {
			page.After = page.Rows[len(page.Rows)-1]
		}
		params.Set("continuation", answer.Continuation)
	}
	return false
}

type queryAnswer struct {
	Keys         []string            `json:"keys"`
	Results      []map[string]string `json:"results"`
	Continuation string              `json:"continuation"`
}

func (a queryAnswer) rows(bucket Key) (rows []history.Row) {
	add := func(term, name string) {
		rows = append(rows, history.Row{Term: term, Key: Key{bucket.Type, bucket.Bucket, name}.Path()})
	}
	for _, name := range a.Keys {
		add("", name)
	}
	for _, result := range a.Results {
		for term, name := range result {
			add(term, name)
		}
	}
	return rows
}

func (s *Session) fetchPage(node, path string, params url.Values) (answer queryAnswer, requestID string, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), s.run.cfg.Timeout+grace)
	defer cancel()
	r, err := Client{s.run.cfg.HTTP, node}.Do(ctx, http.MethodGet, path, "", Options{Query: params.Encode()})
	switch {
	case err != nil:
	case !r.OK():
		err = &StatusError{r}
	default:
		err = json.Unmarshal([]byte(r.Body), &answer)
	}
	return answer, r.RequestID, err
}

// insistOnQueries lists the target's bucket and finds all its terms, however many tries that takes.
func (s *Session) insistOnQueries(target Target) error {
	always := func() bool { return true }
	return s.insistOn("query the bucket of "+target.String(), func() bool {
		return s.query(target, "", "", 0, always) && s.query(target, sharedTerms[0], lastTerm, 0, always)
	})
}
