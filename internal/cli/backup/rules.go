package backup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/httpapi/headers"
	"github.com/kvd/kvd/internal/base/mediatype"
	"github.com/kvd/kvd/object"
)

// What a node takes, whatever its settings. A test holds these rules against a real node's.
const (
	maxTermBytes, maxIndexRowsBytes = 1 << 10, 64 << 10
	firstExpiryYear, lastExpiryYear = 1971, 2261
)

// Limits are the cluster's settings of the same names, which a node does not report.
type Limits struct {
	MaxValueBytes, MaxSiblingBytes int64
	MaxSiblings                    int
}

// rules foretell what a node does with a put, so that a bad line is found
// before anything is written, and a key that matches is recognised.
type rules struct {
	Limits
	siblings bool // the bucket keeps them
}

// PlainType returns the content type for data that names none.
func PlainType(data []byte) string {
	if utf8.Valid(data) {
		return "text/plain"
	}
	return mediatype.Default
}

// admit changes the values into the form in which a read would return them, or says why they cannot be stored.
func (r rules) admit(o client.Object) error {
	if err := (object.Key{Type: o.Key.Bucket.Type, Bucket: o.Key.Bucket.Name, Name: o.Key.Name}).Validate(); err != nil {
		return err
	}
	together := int64(0)
	for i := range o.Values {
		v := &o.Values[i]
		if int64(len(v.Data)) > r.MaxValueBytes {
			return fmt.Errorf("the value has %d bytes, and --max-value-bytes is %d", len(v.Data), r.MaxValueBytes)
		}
		if err := normalise(v, len(o.Key.Name)); err != nil {
			return err
		}
		together += int64(len(v.Data) + metadataBytes(*v))
	}
	switch n := len(o.Values); {
	case n > 1 && !r.siblings:
		return fmt.Errorf("it has %d siblings, and the bucket would keep one; give the bucket allow_mult=true and last_write_wins=false", n)
	case n > r.MaxSiblings:
		return fmt.Errorf("it has %d siblings, and --max-siblings is %d", n, r.MaxSiblings)
	case n > 1 && together > r.MaxSiblingBytes:
		return fmt.Errorf("its siblings have %d bytes, and --max-sibling-bytes is %d", together, r.MaxSiblingBytes)
	}
	return nil
}

func normalise(v *client.Value, keyBytes int) error {
	mediaType, charset, typeErr := mediatype.Split(v.ContentType)
	meta, metaErr := lowerNames(v.Meta)
	indexes, indexErr := lowerNames(v.Indexes)
	if err := cmp.Or(typeErr, metaErr, indexErr, normaliseTerms(indexes, keyBytes)); err != nil {
		return err
	}
	v.ContentType, v.Meta, v.Indexes = mediatype.Join(mediaType, charset), meta, indexes
	for _, l := range v.Links {
		if err := (object.Key{Bucket: l.Bucket, Name: l.Key}).Validate(); err != nil {
			return fmt.Errorf("in a link, %w", err)
		}
		if l.Tag == "" {
			return errors.New("a link has no tag")
		}
	}
	switch year := v.Expires.Year(); {
	case !headers.Fits(v.Encoding):
		return fmt.Errorf("the encoding is %.100q; it must be a name such as gzip", v.Encoding)
	case !v.Expires.IsZero() && (year < firstExpiryYear || year > lastExpiryYear):
		return fmt.Errorf("it expires in %d; the year must be from %d to %d, or leave the time out", year, firstExpiryYear, lastExpiryYear)
	}
	return headers.Check(metadataOf(*v))
}

func metadataOf(v client.Value) *object.Content {
	c := &object.Content{MediaType: v.ContentType, Encoding: v.Encoding}
	for name, value := range v.Meta {
		c.Meta = append(c.Meta, object.Pair{Name: name, Value: value})
	}
	for name, terms := range v.Indexes {
		for _, term := range terms {
			c.Indexes = append(c.Indexes, object.Pair{Name: name, Value: term})
		}
	}
	for _, l := range v.Links {
		c.Links = append(c.Links, object.Link(l))
	}
	return c
}

func lowerNames[V any](named map[string]V) (map[string]V, error) {
	lowered := make(map[string]V, len(named))
	for _, given := range slices.Sorted(maps.Keys(named)) {
		if !httpguts.ValidHeaderFieldName(given) {
			return nil, fmt.Errorf("%.100q cannot name an index or metadata; use ASCII letters, digits, - and _", given)
		}
		lowered[strings.ToLower(given)] = named[given]
	}
	return lowered, api.CheckNames(named)
}

func normaliseTerms(indexes map[string][]string, keyBytes int) error {
	rowBytes := 0
	for name, terms := range indexes {
		if len(terms) == 0 {
			delete(indexes, name)
			continue
		}
		terms, err := sortedTerms(name, terms)
		if err != nil {
			return err
		}
		indexes[name] = slices.Compact(terms)
		for _, term := range indexes[name] {
			rowBytes += len(name) + len(term) + keyBytes
		}
	}
	if rowBytes > maxIndexRowsBytes {
		return fmt.Errorf("the index rows, each a name, a term and the key, have %d bytes; the limit is %d", rowBytes, maxIndexRowsBytes)
	}
	return nil
}

func sortedTerms(name string, terms []string) ([]string, error) {
	integers := strings.HasSuffix(name, "_int")
	if len(name) <= len("_bin") || !integers && !strings.HasSuffix(name, "_bin") {
		return nil, fmt.Errorf("the index %.100q needs a name followed by _bin or _int", name)
	}
	var numbers []int64
	for _, term := range terms {
		if term == "" || len(term) > maxTermBytes {
			return nil, fmt.Errorf("the index %.100q has a term of %d bytes; it must have 1 to %d", name, len(term), maxTermBytes)
		}
		if !integers {
			continue
		}
		n, err := strconv.ParseInt(term, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("the index %.100q has the term %.40q; it takes 64-bit integers", name, term)
		}
		numbers = append(numbers, n)
	}
	if !integers {
		return slices.Sorted(slices.Values(terms)), nil
	}
	var sorted []string
	for _, n := range slices.Sorted(slices.Values(numbers)) {
		sorted = append(sorted, strconv.FormatInt(n, 10))
	}
	return sorted, nil
}
