package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/httpapi/headers"
	"github.com/kvd/kvd/internal/base/mediatype"
	"github.com/kvd/kvd/object"
)

// The years that an expiry, in nanoseconds since 1970, is sure to fit.
const firstExpiryYear, lastExpiryYear = 1971, 2261

func opKey(op api.Op) object.Key { return keyOf(string(op.Type), string(op.Bucket), string(op.Key)) }

// perform runs one operation of a batch as a call of its own, which has no response to write to.
func (c *call) perform(op api.Op) api.Result {
	one := &call{server: c.server, r: c.r, id: randomID(), token: c.token, key: opKey(op), query: withQuorums(c.query, op)}
	result, err := one.operate(op)
	if err != nil {
		f := one.failure(err)
		result = api.Result{Status: f.status, Error: f.cause, Chain: f.chain, Sloppy: f.sloppy}
		if op.Verb != api.Get {
			result.Outcome = f.outcome()
		}
	}
	result.Request = one.id.String()
	return result
}

// withQuorums returns a batch's parameters, overridden by those of one operation.
func withQuorums(query url.Values, op api.Op) url.Values {
	if cmp.Or(op.R, op.W, op.PR, op.PW) == "" && op.SloppyQuorum == nil {
		return query
	}
	own := url.Values{}
	maps.Copy(own, query)
	for name, quorum := range map[string]api.Quorum{"r": op.R, "w": op.W, "pr": op.PR, "pw": op.PW} {
		if quorum != "" {
			own.Set(name, string(quorum))
		}
	}
	if op.SloppyQuorum != nil {
		own.Set("sloppy_quorum", strconv.FormatBool(*op.SloppyQuorum))
	}
	return own
}

func (c *call) operate(op api.Op) (api.Result, error) {
	err := c.key.Validate()
	switch {
	case err != nil:
		err = badRequest("%v", err)
	case op.Verb != api.Get && op.Verb != api.Put && op.Verb != api.Delete:
		err = badRequest(`"op" is %.40q; it must be get, put or delete`, op.Verb)
	case op.Verb == api.Put && op.Content == nil:
		err = badRequest(`a put needs "content", such as {"value":"hello"}`)
	case op.Verb != api.Put && (op.Content != nil || op.TTL != 0):
		err = badRequest(`only a put takes "content" and "ttl"`)
	case op.Verb == api.Put && op.TTL != 0 && !op.Content.Expires.IsZero():
		err = badRequest(`a put takes "ttl" or "expires", not both`)
	case op.Verb != api.Get:
		return c.writeOp(op)
	case op.Context != "" || op.IdempotencyKey != "":
		err = badRequest(`a get takes neither "context" nor "idempotency_key"`)
	default:
		return c.getOp()
	}
	return api.Result{}, err
}

func (c *call) getOp() (api.Result, error) {
	if err := c.authorize(readHere); err != nil {
		return api.Result{}, err
	}
	o, err := c.options(api.Get)
	if err != nil {
		return api.Result{}, err
	}
	found, err := c.find(o)
	if err != nil {
		return api.Result{}, err
	}
	result := api.Result{Status: http.StatusOK, Sloppy: found.Sloppy}
	if len(found.Values) == 0 {
		result.Status, result.Error = http.StatusNotFound, "not found"
	} else if len(found.Values) > 1 {
		result.Status = http.StatusMultipleChoices
	}
	if !found.Context.Clock.IsZero() {
		result.Context = found.Context.Token(c.key.Bytes())
	}
	for _, s := range found.Values {
		result.Siblings = append(result.Siblings, api.Sibling{Content: exportContent(s.Content), VTag: vtag(s), Modified: s.Stamp.Time.Wall()})
	}
	return result, nil
}

func (c *call) writeOp(op api.Op) (api.Result, error) {
	if err := c.authorize(writeHere); err != nil {
		return api.Result{}, err
	}
	w, err := c.newWrite(op.Verb, op.Context)
	if err == nil && op.Content != nil {
		w.Content, err = c.importContent(op.Content, op.LargeMetadata)
	}
	if err != nil {
		return api.Result{}, err
	}
	w.idempotencyKey, w.ownTTL = string(op.IdempotencyKey), op.TTL
	w.seal()
	c.id = w.ID
	ack, err := c.Store.Put(c.r.Context(), w.Write)
	return api.Result{Status: http.StatusNoContent, Chain: ack.Chain, Sloppy: ack.Sloppy}, err
}

// importContent gives the same result as the headers that say the same would.
func (c *call) importContent(in *api.Content, largeMetadata bool) (*object.Content, error) {
	if int64(len(in.Value)) > c.MaxValueBytes {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the value has %d bytes; the limit is %d", len(in.Value), c.MaxValueBytes)
	}
	out := &object.Content{Value: []byte(in.Value), Encoding: string(in.Encoding)}
	if !headers.Fits(out.Encoding) {
		return nil, badRequest(`"encoding" is %.100q, which Content-Encoding cannot be`, out.Encoding)
	}
	var err error
	if out.MediaType, out.Charset, err = parseContentType(mediatype.Join(string(in.MediaType), in.Charset)); err != nil {
		return nil, err
	}
	meta, metaErr := importNamed(in.Meta, func(value api.Bytes) []api.Bytes { return []api.Bytes{value} })
	indexes, indexErr := importNamed(in.Indexes, func(terms []api.Bytes) []api.Bytes { return terms })
	out.Meta = metaPairs(meta)
	out.Indexes, err = indexRows(indexes, len(c.key.Name))
	if err := cmp.Or(metaErr, indexErr, err); err != nil {
		return nil, err
	}
	for _, l := range in.Links {
		if err := (object.Key{Bucket: string(l.Bucket), Name: string(l.Key)}).Validate(); err != nil {
			return nil, badRequest("in a link, %v", err)
		}
		out.Links = append(out.Links, object.Link{Bucket: string(l.Bucket), Key: string(l.Key), Tag: string(l.Tag)})
	}
	if size := out.Size() - len(out.Value); size > maxMetadataBytes {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the value's metadata has %d bytes; the limit is %d", size, maxMetadataBytes)
	}
	if err := headers.Check(out); err != nil && !largeMetadata {
		return nil, badRequest("%v", err)
	}
	if at := in.Expires; !at.IsZero() {
		if at.Year() < firstExpiryYear || at.Year() > lastExpiryYear {
			return nil, badRequest(`"expires" is %s; its year must be from %d to %d`, at.Format(time.RFC3339), firstExpiryYear, lastExpiryYear)
		}
		out.Expires = object.Expiry(at.UnixNano())
	}
	return out, nil
}

// importNamed is namedHeaders for a JSON object.
func importNamed[V api.Bytes | []api.Bytes](in map[string]V, split func(V) []api.Bytes) (map[string][]string, error) {
	if len(in) == 0 {
		return nil, nil
	}
	named := make(map[string][]string)
	for _, given := range slices.Sorted(maps.Keys(in)) {
		name, err := normalName(given)
		if err != nil {
			return nil, err
		}
		for _, value := range split(in[given]) {
			named[name] = append(named[name], string(value))
		}
	}
	return named, nil
}

func exportContent(in *object.Content) api.Content {
	out := api.Content{
		Value: api.Bytes(in.Value), MediaType: api.Bytes(in.MediaType), Charset: in.Charset, Encoding: api.Bytes(in.Encoding),
		Meta: map[string]api.Bytes{}, Indexes: map[string][]api.Bytes{}, Expires: expiresAt(in),
	}
	for _, p := range in.Meta {
		out.Meta[p.Name] = api.Bytes(p.Value)
	}
	for _, p := range in.Indexes {
		out.Indexes[p.Name] = append(out.Indexes[p.Name], api.Bytes(p.Value))
	}
	for _, l := range in.Links {
		out.Links = append(out.Links, api.Link{Bucket: api.Bytes(l.Bucket), Key: api.Bytes(l.Key), Tag: api.Bytes(l.Tag)})
	}
	return out
}
