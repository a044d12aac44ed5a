package object

import (
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/base/mediatype"
)

// Exact is a value's type and metadata as Protocol Buffers carry them: any bytes, in any
// order, with repeats. No header is ever made from it, but only from the normal form beside it.
type Exact struct {
	ContentType, Charset string
	Meta                 []Pair
}

// MetaPrefix starts the name that Riak gives, over Protocol Buffers, to metadata that came over HTTP.
const MetaPrefix = "X-Riak-Meta-"

// headerName returns the normal name of an exact entry, or "" if it has none. The name loses
// MetaPrefix, unless that is all in lower case: a normal name must stand for itself.
func headerName(exact string) string {
	name, err := NormalName(exact)
	if err != nil {
		return ""
	}
	if prefix := strings.ToLower(MetaPrefix); len(name) > len(prefix) && !strings.HasPrefix(exact, prefix) {
		return strings.TrimPrefix(name, prefix)
	}
	return name
}

// normalType returns as much of the type as a header can carry.
func (e *Exact) normalType() (mediaType, charset string) {
	for _, contentType := range [...]string{mediatype.Join(e.ContentType, e.Charset), e.ContentType} {
		if mediaType, charset, err := mediatype.Split(contentType); err == nil {
			return mediaType, charset
		}
	}
	return mediatype.Default, ""
}

// normalMeta returns the entries that a header can name.
func (e *Exact) normalMeta() []Pair {
	var named []Pair
	for _, p := range e.Meta {
		if name := headerName(p.Name); name != "" {
			named = append(named, Pair{name, p.Value})
		}
	}
	normal, _ := normalizePairs(named, joinValues) // the names have been checked
	return normal
}

// following returns e with the changes that were made to its normal form c, or nil if
// c says it all. So a writer that knows only the normal form changes what it means to.
func (e *Exact) following(c *Content) *Exact {
	next := *e
	if mediaType, charset := e.normalType(); mediaType != c.MediaType || charset != c.Charset {
		next.ContentType, next.Charset = c.MediaType, c.Charset
	}
	if before := e.normalMeta(); !slices.Equal(before, c.Meta) {
		next.Meta = changeEntries(e.Meta, before, c.Meta)
	}
	if next.ContentType == c.MediaType && next.Charset == c.Charset && slices.Equal(next.Meta, c.Meta) {
		return nil
	}
	return &next
}

// changeEntries does to exact entries what turned their normal form from before into after.
// An entry with a new value keeps its place and its spelling.
func changeEntries(exact, before, after []Pair) (changed []Pair) {
	old, wanted := valuesByName(before), valuesByName(after)
	for _, p := range exact {
		name := headerName(p.Name)
		switch value, ok := wanted[name]; {
		case name == "" || ok && value == old[name]:
			changed = append(changed, p)
		case ok:
			changed = append(changed, Pair{p.Name, value})
			delete(wanted, name)
		}
	}
	for _, p := range after {
		if _, known := old[p.Name]; !known {
			changed = append(changed, p)
		}
	}
	return changed
}

func valuesByName(pairs []Pair) map[string]string {
	values := make(map[string]string, len(pairs))
	for _, p := range pairs {
		values[p.Name] = p.Value
	}
	return values
}

// Entries returns Meta; none for a nil Exact.
func (e *Exact) Entries() []Pair {
	if e == nil {
		return nil
	}
	return e.Meta
}

// Headerless returns the entries that no header can name, and so the normal form lacks.
func (e *Exact) Headerless() (entries []Pair) {
	for _, p := range e.Entries() {
		if headerName(p.Name) == "" {
			entries = append(entries, p)
		}
	}
	return entries
}

// AsWritten returns the content's type and metadata for Protocol Buffers.
func (c *Content) AsWritten() Exact {
	if c.Exact != nil {
		return *c.Exact
	}
	return Exact{c.MediaType, c.Charset, c.Meta}
}
