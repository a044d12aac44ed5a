package api

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Content is a value and all that is stored with it. The names in Meta and
// Indexes are those of HTTP headers, without the prefix and in lower case.
type Content struct {
	Value Bytes `json:"value"`
	// MediaType and Charset are as mediatype.Split gives them.
	MediaType Bytes              `json:"media_type,omitempty"`
	Charset   string             `json:"charset,omitempty"`
	Encoding  Bytes              `json:"encoding,omitempty"`
	Meta      map[string]Bytes   `json:"meta,omitzero"`
	Indexes   map[string][]Bytes `json:"indexes,omitempty"`
	Links     []Link             `json:"links,omitempty"`
	// Expires is zero in a value that never does.
	Expires time.Time `json:"expires,omitzero"`
	Exact   *Exact    `json:"exact,omitempty"`
}

// Exact is a value's type and metadata as they were written over Protocol Buffers. A read gives
// it only if the usual fields, which follow the rules of HTTP's headers, do not say the same.
//
// In a write, a change to those fields changes it too, and it supplies those that are left out.
type Exact struct {
	ContentType Bytes  `json:"content_type,omitempty"`
	Charset     Bytes  `json:"charset,omitempty"`
	Meta        []Pair `json:"meta,omitempty"`
}

// A Pair is one entry of exact metadata.
type Pair struct {
	Name  Bytes `json:"name"`
	Value Bytes `json:"value"`
}

// Items counts the metadata, indexes, terms and links. It is 0 for a nil Content.
func (c *Content) Items() int {
	if c == nil {
		return 0
	}
	n := len(c.Meta) + len(c.Indexes) + len(c.Links)
	if c.Exact != nil {
		n += len(c.Exact.Meta)
	}
	for _, terms := range c.Indexes {
		n += len(terms)
	}
	return n
}

// CheckNames refuses names of metadata or of indexes that differ only in case, since they are one name.
func CheckNames[V any](named map[string]V) error {
	if len(named) < 2 {
		return nil
	}
	seen := make(map[string]string, len(named))
	for _, name := range slices.Sorted(maps.Keys(named)) {
		lower := strings.ToLower(name)
		if other, repeated := seen[lower]; repeated {
			return fmt.Errorf("the name %.60q is given twice, also as %.60q", name, other)
		}
		seen[lower] = name
	}
	return nil
}

// A Link is a tagged reference to another key.
type Link struct {
	Bucket Bytes `json:"bucket"`
	Key    Bytes `json:"key"`
	Tag    Bytes `json:"tag"`
}
