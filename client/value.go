package client

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/base/mediatype"
)

// A Value is some bytes and all that is stored with them. A write replaces all of it.
type Value struct {
	Data []byte
	// ContentType is a media type with any parameters. The default is application/octet-stream.
	ContentType string
	// Encoding is a Content-Encoding, such as gzip. It is only a label: Data is never changed.
	Encoding string
	// Meta is the application's metadata. Names are as in HTTP headers, and come back in lower case.
	Meta map[string]string
	// Indexes maps the name of an index, which ends in _bin or _int, to this value's terms in it.
	Indexes map[string][]string
	Links   []Link
	// Exact is set by a read if the value was written over Protocol Buffers, with a type or metadata that
	// ContentType and Meta cannot show as it was, such as the name UserId. A write keeps it, with any
	// changes that were made to those two. If they are empty and nil, it supplies them.
	Exact *Exact

	// Expires is when the value disappears; zero in one that never does.
	Expires time.Time
	// TTL, in a write, takes the place of Expires. It is rounded up to seconds,
	// or is Forever. With neither, the bucket's property ttl applies.
	TTL time.Duration

	// Modified is when the value was written. A write ignores it.
	Modified time.Time
	// Size is the length of the whole value. Only Head and GetRange set it. A write refuses a Value
	// that has a Size and another length of Data, so that a part cannot replace the whole by mistake.
	Size int64
}

// Forever is the TTL of a value that stays, whatever its bucket's ttl.
const Forever time.Duration = 1<<63 - 1

// A Link is a tagged reference to another key.
type Link struct{ Bucket, Key, Tag string }

// Exact is a value's type and metadata as Protocol Buffers carry them: any bytes, in any order, with repeats.
type Exact = api.Exact

// A Pair is one entry of exact metadata.
type Pair = api.Pair

// An Object is what a read found under a key.
type Object struct {
	Key Key
	// Values holds the siblings, oldest first. There can be several only in a bucket with allow_mult.
	Values []Value
	// Context stands for all that the read saw. It is opaque text, good for this
	// key on any node, so it can be kept in a form or a cookie until the write.
	Context string
	// ETag names all of Values, for CompareAndSwap and CompareAndDelete. It is empty if there are none.
	ETag string
	// Sloppy says that the answer rests on too few of the key's owners: a read may be
	// stale, and a write unseen for now. It takes sloppy_quorum for that to happen.
	Sloppy bool
}

// encode refuses what is not a valid api.Content, since a node would refuse the whole batch for it.
func (v Value) encode() (*api.Content, api.TTL, error) {
	if v.Size != 0 && v.Size != int64(len(v.Data)) {
		return nil, 0, fmt.Errorf("the Value has %d of its %d bytes, as from Head or GetRange; to store just those, set its Size to 0", len(v.Data), v.Size)
	}
	content := &api.Content{Value: api.Bytes(v.Data), Encoding: api.Bytes(v.Encoding), Indexes: map[string][]api.Bytes{}, Exact: v.Exact}
	mediaType, charset, err := mediatype.Split(v.ContentType)
	if err := cmp.Or(err, api.CheckNames(v.Meta), api.CheckNames(v.Indexes)); err != nil {
		return nil, 0, err
	}
	if v.ContentType != "" || v.Exact == nil {
		content.MediaType, content.Charset = api.Bytes(mediaType), charset
	}
	if v.Meta != nil {
		content.Meta = make(map[string]api.Bytes, len(v.Meta))
	}
	for name, value := range v.Meta {
		content.Meta[name] = api.Bytes(value)
	}
	for name, terms := range v.Indexes {
		for _, term := range terms {
			content.Indexes[name] = append(content.Indexes[name], api.Bytes(term))
		}
	}
	for _, l := range v.Links {
		if l.Bucket == "" || l.Key == "" {
			return nil, 0, errors.New("a link needs a Bucket and a Key")
		}
		content.Links = append(content.Links, api.Link{Bucket: api.Bytes(l.Bucket), Key: api.Bytes(l.Key), Tag: api.Bytes(l.Tag)})
	}
	if v.TTL == 0 {
		content.Expires = v.Expires.UTC()
		_, err := content.Expires.MarshalText() // which takes only the years 0 to 9999
		return content, 0, err
	}
	ttl, err := encodeTTL(v.TTL)
	return content, ttl, err
}

func encodeTTL(ttl time.Duration) (api.TTL, error) {
	switch {
	case ttl == 0:
		return 0, nil
	case ttl == Forever:
		return api.Never, nil
	case ttl < 0 || seconds(ttl) > api.MaxTTL:
		return 0, fmt.Errorf("the TTL is %s; it must be positive and at most %d seconds, or Forever", ttl, api.MaxTTL)
	}
	return seconds(ttl), nil
}

// seconds rounds a positive time up.
func seconds(d time.Duration) api.TTL { return api.TTL((d-1)/time.Second + 1) }

func decodeValue(s api.Sibling) Value {
	c := s.Content
	v := Value{
		Data: s.Value, ContentType: mediatype.Join(string(c.MediaType), c.Charset), Encoding: string(c.Encoding),
		Expires: c.Expires, Modified: s.Modified, Exact: c.Exact,
	}
	if s.WholeSize != nil {
		v.Size = *s.WholeSize
	}
	if len(c.Meta) > 0 {
		v.Meta = make(map[string]string, len(c.Meta))
	}
	for name, value := range c.Meta {
		v.Meta[name] = string(value)
	}
	if len(c.Indexes) > 0 {
		v.Indexes = make(map[string][]string, len(c.Indexes))
	}
	for name, terms := range c.Indexes {
		for _, term := range terms {
			v.Indexes[name] = append(v.Indexes[name], string(term))
		}
	}
	for _, l := range c.Links {
		v.Links = append(v.Links, Link{Bucket: string(l.Bucket), Key: string(l.Key), Tag: string(l.Tag)})
	}
	return v
}
