package queries

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvd/kvd/httpapi/api"
)

// A model makes random writes, and knows from them what each query must find.
type model struct {
	site
	rand *rand.Rand
	// values holds the siblings of each key, by bucket.
	values map[string]map[string][]*api.Content
	// via lists the nodes to use; nil means all that run.
	via []int
}

func newModel(s site, seed uint64) *model {
	return &model{site: s, rand: rand.New(rand.NewPCG(seed, 0)), values: map[string]map[string][]*api.Content{siblings: {}, register: {}, "rare": {}}}
}

func pick[T any](m *model, from ...T) T { return from[m.rand.IntN(len(from))] }

func (m *model) node() int {
	if m.via == nil {
		return pick(m, m.Running()...)
	}
	return pick(m, m.via...)
}

// word favours the bytes that an ordered encoding can get wrong, and words that start each other.
func (m *model) word() string {
	var word string
	for range 1 + m.rand.IntN(2) {
		word += pick(m, "\x00", "\x01", "a", "b", "\xff")
	}
	return word
}

func (m *model) number() int64 {
	return pick[int64](m, math.MinInt64, -10, -9, 0, 9, 10, 256, math.MaxInt64)
}

func (m *model) content() *api.Content {
	c := &api.Content{Value: "v", Indexes: map[string][]api.Bytes{}}
	for range m.rand.IntN(3) {
		c.Indexes["t_bin"] = append(c.Indexes["t_bin"], api.Bytes(m.word()))
		c.Indexes["t_int"] = append(c.Indexes["t_int"], api.Bytes(fmt.Sprint(m.number())))
	}
	if m.rand.IntN(5) == 0 { // never so close to now that a query could see it either way
		c.Expires = time.Now().Add(pick(m, -time.Hour, time.Hour))
	}
	return c
}

// write changes up to n keys.
func (m *model) write(n int) {
	m.t.Helper()
	var ops []api.Op
	for range n {
		op := get(pick(m, siblings, register), m.word())
		if m.rand.IntN(10) == 0 { // a bucket that is empty now and then
			op = get("rare", "k")
		}
		if !slices.Contains(ops, op) {
			ops = append(ops, op)
		}
	}
	for i, read := range m.batch(m.node(), ops...) {
		op := &ops[i]
		keys, key := m.values[string(op.Bucket)], string(op.Key)
		choice := pick(m, "add", "replace", "replace", "delete")
		if choice != "add" || op.Bucket != siblings {
			op.Context, keys[key] = read.Context, nil
		}
		if op.Verb = api.Delete; choice != "delete" {
			op.Verb, op.Content = api.Put, m.content()
			keys[key] = append(keys[key], op.Content)
		}
	}
	m.batch(m.node(), ops...)
}

// rows returns, in order, the rows of an index that pass. Without an index it returns keys.
func (m *model) rows(bucket, index string, pass func(api.Match) bool) (rows []api.Match) {
	for key, values := range m.values[bucket] {
		for _, c := range values {
			terms := c.Indexes[index]
			if index == "" {
				terms = []api.Bytes{""}
			}
			for _, term := range terms {
				if row := (api.Match{Term: term, Key: api.Bytes(key)}); pass(row) && (c.Expires.IsZero() || c.Expires.After(time.Now())) {
					rows = append(rows, row)
				}
			}
		}
	}
	slices.SortFunc(rows, func(a, b api.Match) int {
		return cmp.Or(cmp.Compare(numberIn(a), numberIn(b)), cmp.Compare(a.Term, b.Term), cmp.Compare(a.Key, b.Key))
	})
	return slices.Compact(rows)
}

// numberIn is 0 for any word.
func numberIn(row api.Match) int64 {
	n, _ := strconv.ParseInt(string(row.Term), 10, 64)
	return n
}

func everything(api.Match) bool { return true }

// check runs one query of each kind.
func (m *model) check() {
	m.t.Helper()
	var buckets []api.Match
	for _, name := range slices.SortedFunc(maps.Keys(m.values), func(a, b string) int { return len(a) - len(b) }) {
		if m.rows(name, "", everything) != nil {
			buckets = append(buckets, api.Match{Key: api.Bytes(name)})
		}
	}
	m.compare("/buckets?buckets="+pick(m, "true", "stream"), buckets)

	for _, b := range []string{siblings, register} {
		keys := "/buckets/" + b + "/keys?keys=" + pick(m, "true", "stream")
		index := func(path string) string {
			return "/buckets/" + b + "/index/" + path + "&stream=" + pick(m, "true", "false")
		}
		one, two, x, y := m.word(), m.word(), m.number(), m.number()
		low, high := api.Bytes(min(one, two)), api.Bytes(max(one, two))
		span := url.QueryEscape(string(low)) + "/" + url.QueryEscape(string(high))

		m.compare(keys, m.rows(b, "", everything))
		m.compare(keys+"&prefix="+url.QueryEscape(one), m.rows(b, "", func(r api.Match) bool { return strings.HasPrefix(string(r.Key), one) }))
		m.compare(index("$bucket/_?term_regex=b$"), m.rows(b, "", func(r api.Match) bool { return strings.HasSuffix(string(r.Key), "b") }))
		m.compare(index("$key/"+span+"?"), m.rows(b, "", func(r api.Match) bool { return low <= r.Key && r.Key <= high }))
		m.compare(index("T_bin/"+span+"?return_terms=true"), m.rows(b, "t_bin", func(r api.Match) bool { return low <= r.Term && r.Term <= high }))
		m.compare(index("t_bin/%00/%FF%FF?return_terms=true&term_regex=a"), m.rows(b, "t_bin", func(r api.Match) bool { return strings.Contains(string(r.Term), "a") }))
		m.compare(index(fmt.Sprintf("t_int/%d/%d?return_terms=true", x, y)), m.rows(b, "t_int", func(r api.Match) bool { return x <= numberIn(r) && numberIn(r) <= y }))
		exact := m.rows(b, "t_int", func(r api.Match) bool { return numberIn(r) == x })
		for i := range exact {
			exact[i].Term = ""
		}
		m.compare(index(fmt.Sprintf("t_int/%d?", x)), exact)
	}
}

// compare runs a query in both orders.
func (m *model) compare(path string, want []api.Match) {
	m.t.Helper()
	m.comparePages(path+pick(m, "", "&order=asc"), want)
	slices.Reverse(want)
	m.comparePages(path+"&order=desc", want)
}

// comparePages runs a query whole, or in pages that each go through any node.
func (m *model) comparePages(path string, want []api.Match) {
	m.t.Helper()
	size := pick(m, 0, 0, 1+len(want)/3)
	if size > 0 {
		path += fmt.Sprint("&max_results=", size)
	}
	var got []api.Match
	for next, more := "", true; more && len(got) <= len(want); more = next != "" {
		var page []api.Match
		page, next = m.page(m.node(), path+"&continuation="+next)
		if got = append(got, page...); size > 0 && (len(page) > size || (len(page) == size) != (next != "")) {
			m.t.Fatalf("%s gave a page of %d with the continuation %q", path, len(page), next)
		}
	}
	if !slices.Equal(got, want) {
		m.t.Fatalf("%s\nfound %q\nwant  %q", path, got, want)
	}
}

// churn alternates writes and queries.
func (m *model) churn(rounds int) {
	m.t.Helper()
	for range rounds {
		m.write(30)
		m.check()
	}
}
