package httpapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/kvd/kvd/internal/service"
)

// listingMode returns "true" or "stream" if the parameter asks for a listing, and otherwise "".
func (c *call) listingMode(name string) (string, error) {
	given := c.query.Get(name)
	switch mode := strings.ToLower(given); mode {
	case "true", "stream":
		return mode, nil
	case "", "false":
		return "", nil
	default:
		return "", badRequest("the parameter %s is %.40q; it must be true or stream", name, given)
	}
}

// askedStream returns a format that can report a failure, if the request is for a stream, and otherwise nil.
func (c *call) askedStream() format {
	asks := func(name, value string) bool { return strings.EqualFold(c.query.Get(name), value) }
	switch {
	case c.r.Method != http.MethodGet || c.key.Name != "":
	case c.names["index"] != "" && asks("stream", "true"):
		return newPartStream(c, shape{})
	case c.names["index"] == "" && (asks("keys", "stream") || asks("buckets", "stream")):
		return &objectStream{output: output{call: c}}
	}
	return nil
}

func (c *call) listBuckets() error {
	mode, err := c.listingMode("buckets")
	if err != nil {
		return err
	}
	if mode == "" {
		return badRequest("to list buckets, add the parameter buckets=true or buckets=stream")
	}
	paging, s, err := c.parsePaging("buckets")
	if err := cmp.Or(err, c.refuseMisplaced(notInListings, onlyInKeyListings, onlyInOpenRanges)); err != nil {
		return err
	}
	return c.answer(func(emit func([]service.Entry) error) (string, error) {
		return c.request.Buckets(c.r.Context(), c.key.Type, paging, emit)
	}, s, c.listingFormat(s, mode, nil))
}

func (c *call) listKeys() error {
	mode, err := c.listingMode("keys")
	if err != nil {
		return err
	}
	if mode != "" {
		return c.sendKeys(mode, nil)
	}
	if err := c.Service.CheckType(c.key.Type); err != nil {
		return err
	}
	return sendJSON(c, struct{}{}) // as Riak does
}

// getOldBucket serves /riak/B, where parameters choose properties, keys or both.
func (c *call) getOldBucket() error {
	mode, modeErr := c.listingMode("keys")
	props, propsErr := c.optionalBool("props")
	withProps := props == nil || *props
	switch err := cmp.Or(modeErr, propsErr); {
	case err != nil:
		return err
	case mode == "" && withProps:
		return c.getProps()
	case mode == "":
		return refuse(http.StatusNotFound, "with props=false and no keys there is nothing to return")
	case !withProps:
		return c.sendKeys(mode, []byte("{}"))
	}
	document, err := c.propsDocument()
	if err != nil {
		return err
	}
	lead, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return c.sendKeys(mode, lead)
}

// sendKeys lists the bucket's keys. lead is a JSON object to send ahead of them, or nil.
func (c *call) sendKeys(mode string, lead []byte) error {
	paging, s, err := c.parsePaging("keys")
	if err := cmp.Or(err, c.refuseMisplaced(notInListings, onlyInOpenRanges)); err != nil {
		return err
	}
	q := service.Query{Type: c.key.Type, Bucket: c.key.Bucket, Prefix: c.query.Get("prefix"), Paging: paging}
	return c.answer(c.search(q), s, c.listingFormat(s, mode, lead))
}

func (c *call) listingFormat(s shape, mode string, lead []byte) format {
	if mode == "stream" {
		return &objectStream{output: output{call: c}, shape: s, lead: lead}
	}
	return newDocument(c, s, lead)
}

func (c *call) search(q service.Query) search {
	return func(emit func([]service.Entry) error) (string, error) { return c.request.Query(c.r.Context(), q, emit) }
}

func (c *call) queryIndex() error {
	paging, s, pagingErr := c.parsePaging("keys")
	stream, streamErr := c.boolParam("stream")
	withTerms, termsErr := c.boolParam("return_terms")
	_, sortErr := c.boolParam("pagination_sort") // results are always sorted
	low, high, rangeErr := c.termRange()
	if err := cmp.Or(pagingErr, streamErr, termsErr, sortErr, rangeErr, c.refuseMisplaced(onlyInKeyListings)); err != nil {
		return err
	}
	q := service.Query{
		Type: c.key.Type, Bucket: c.key.Bucket, Index: c.names["index"], Low: low, High: high,
		TermRegex: c.query.Get("term_regex"), Paging: paging,
	}
	if withTerms && q.HasTerms() && c.names["term"] == "" {
		s.field = termsField
	}
	if stream {
		return c.answer(c.search(q), s, newPartStream(c, s))
	}
	return c.answer(c.search(q), s, newDocument(c, s, nil))
}

// termRange returns the bounds of an index query, from its path or else its parameters. An empty one is no bound.
func (c *call) termRange() (low, high string, err error) {
	if low = cmp.Or(c.names["term"], c.names["low"]); low != "" {
		return low, cmp.Or(c.names["high"], low), c.refuseMisplaced(onlyInOpenRanges)
	}
	// A path whose term happens to be empty ends up here, and must not match everything.
	if !c.query.Has("from") && !c.query.Has("to") {
		return "", "", badRequest("the query has no term; add /TERM or /LOW/HIGH to the path, or the parameter from or to, which may be empty for no bound")
	}
	low, _, lowErr := c.soleParam("from")
	high, _, highErr := c.soleParam("to")
	return low, high, cmp.Or(lowErr, highErr)
}

// parsePaging reads the parameters that all queries share. The entries go in the named field.
func (c *call) parsePaging(field string) (service.Paging, shape, error) {
	timeout, timeoutErr := c.timeout()
	binary, binaryErr := c.boolParam("binary")
	descending, orderErr := c.descending()
	size, sizeErr := c.maxResults()
	paging := service.Paging{Descending: descending, Continuation: c.query.Get("continuation"), Timeout: timeout, MaxResults: size}
	return paging, shape{field: field, binary: binary}, cmp.Or(sizeErr, timeoutErr, binaryErr, orderErr, c.refuseMisplaced(notInQueries))
}

func (c *call) descending() (bool, error) {
	text, given, err := c.soleParam("order")
	descending := strings.EqualFold(text, "desc")
	if given && !descending && !strings.EqualFold(text, "asc") {
		return false, badRequest("the parameter order is %.40q; it must be asc or desc", text)
	}
	return descending, err
}
