package httpapi

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object"
)

// A query is a listing or an index range, with all that shapes its answer.
type query struct {
	coordinator.Query
	shape
	// pageSize is 0 for no limit.
	pageSize int
	// filter, unless it is nil, must accept an entry's term, or in a listing its name.
	filter func(string) bool
}

// listingMode returns "true" or "stream" if the parameter asks for a listing, and otherwise "".
func (c *call) listingMode(name string) (string, error) {
	switch mode := c.query.Get(name); mode {
	case "true", "stream":
		return mode, nil
	case "", "false":
		return "", nil
	default:
		return "", badRequest("the parameter %s is %.40q; it must be true or stream", name, mode)
	}
}

func (c *call) listBuckets() error {
	mode, err := c.listingMode("buckets")
	if err != nil {
		return err
	}
	if mode == "" {
		return badRequest("to list buckets, add the parameter buckets=true or buckets=stream")
	}
	q := query{shape: shape{field: "buckets"}}
	if !c.mayRead(c.key.Type, "") {
		q.filter = func(bucket string) bool { return c.mayRead(c.key.Type, bucket) }
	}
	return c.list(q, mode, nil)
}

func (c *call) listKeys() error {
	mode, err := c.listingMode("keys")
	if err != nil {
		return err
	}
	if mode != "" {
		return c.list(c.keyListing(), mode, nil)
	}
	if _, err := c.props(); err != nil {
		return err
	}
	return sendJSON(c, struct{}{}) // as Riak does
}

// getOldBucket serves /riak/B, where parameters choose properties, keys or both.
func (c *call) getOldBucket() error {
	mode, err := c.listingMode("keys")
	withProps := c.query.Get("props") != "false"
	switch {
	case err != nil:
		return err
	case mode == "" && withProps:
		return c.getProps()
	case mode == "":
		return refuse(http.StatusNotFound, "with props=false and no keys there is nothing to return")
	case !withProps:
		return c.list(c.keyListing(), mode, []byte("{}"))
	}
	document, err := c.propsDocument()
	if err != nil {
		return err
	}
	lead, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return c.list(c.keyListing(), mode, lead)
}

func (c *call) keyListing() query {
	return query{Query: coordinator.Query{Prefix: c.query.Get("prefix")}, shape: shape{field: "keys"}}
}

// list answers a listing. lead is a JSON object to send ahead of it, or nil.
func (c *call) list(q query, mode string, lead []byte) error {
	if err := c.parsePaging(&q); err != nil {
		return err
	}
	if mode == "stream" {
		return c.answer(q, &objectStream{output: output{call: c}, shape: q.shape, lead: lead})
	}
	return c.answer(q, newDocument(c, q.shape, lead))
}

func (c *call) queryIndex() error {
	q, err := c.parseIndexRange()
	if err != nil {
		return err
	}
	if q.filter, err = c.parseFilter(q.Index); err != nil {
		return err
	}
	var stream, terms, sorted bool // results are always sorted
	for name, value := range map[string]*bool{"stream": &stream, "return_terms": &terms, "pagination_sort": &sorted} {
		if *value, err = c.boolParam(name, false); err != nil {
			return err
		}
	}
	if terms && q.Index != "" && c.names["term"] == "" {
		q.field = termsField
	}
	if err := c.parsePaging(&q); err != nil {
		return err
	}
	if stream {
		return c.answer(q, newPartStream(c, q.shape))
	}
	return c.answer(q, newDocument(c, q.shape, nil))
}

func (c *call) parseIndexRange() (query, error) {
	q := query{Query: coordinator.Query{Low: c.names["low"], High: c.names["high"]}, shape: shape{field: "keys"}}
	if term := c.names["term"]; term != "" {
		q.Low, q.High = term, term
	}
	name, err := normalName(c.names["index"])
	switch {
	case err != nil:
		return q, err
	case name == "$bucket":
		q.Low, q.High = "", ""
		return q, nil
	case name == "$key":
		return q, nil
	}
	if q.Index = name; isIntIndex(name) {
		for _, term := range []string{q.Low, q.High} {
			if _, err := strconv.ParseInt(term, 10, 64); err != nil {
				return q, badRequest("the index %.100q takes 64-bit integers, not %.40q", name, term)
			}
		}
	}
	return q, checkIndexName(name)
}

func (c *call) parseFilter(index string) (func(string) bool, error) {
	text := c.query.Get("term_regex")
	switch {
	case text == "":
		return nil, nil
	case isIntIndex(index):
		return nil, badRequest("the parameter term_regex does not apply to an _int index")
	case len(text) > maxRegexBytes:
		return nil, badRequest("the parameter term_regex has %d bytes; the limit is %d", len(text), maxRegexBytes)
	}
	filter, err := regexp.Compile(text)
	if err != nil {
		return nil, badRequest("the parameter term_regex is not an RE2 expression: %.200q", err.Error())
	}
	return filter.MatchString, nil
}

// parsePaging completes q, whose range is set, with what all queries share.
func (c *call) parsePaging(q *query) (err error) {
	if _, err := c.props(); err != nil {
		return err
	}
	q.Type, q.Bucket, q.ID = c.key.Type, c.key.Bucket, c.id
	q.Newest = c.showsNewest
	if q.Timeout, err = c.timeout(defaultTimeout); err != nil {
		return err
	}
	if q.binary, err = c.boolParam("binary", false); err != nil {
		return err
	}
	if text, ok := c.param("max_results"); ok {
		if q.pageSize, err = strconv.Atoi(text); err != nil || q.pageSize < 1 {
			return badRequest("the parameter max_results is %.40q; it must be a positive integer", text)
		}
	}
	if token := c.query.Get("continuation"); token != "" {
		q.From, err = parseContinuation(token, q.Query)
	}
	return err
}

// showsNewest reports whether a bucket of the call's type hides all but a key's latest value.
func (c *call) showsNewest(bucket string) bool {
	other := call{server: c.server, key: object.Key{Type: c.key.Type, Bucket: bucket}}
	p, _ := other.props() // the type was found when the query began, and types are never deleted
	return p.settings().lastWriteWins
}
