package object

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/kvd/kvd/internal/base/mediatype"
)

// Limits on what is stored with a value, in bytes.
const (
	// MaxMetadataBytes bounds all but the value, as it is given: a repeated term counts each time.
	MaxMetadataBytes = 512 << 10
	MaxTermBytes     = 1 << 10
	// MaxIndexRowsBytes bounds the index rows of one value, each a name, a term and the key.
	MaxIndexRowsBytes = 64 << 10
)

// A MediaTypeError says that a content's media type is malformed.
type MediaTypeError struct{ error }

// A SizeError says that a content is over MaxMetadataBytes.
type SizeError struct{ error }

// Normalize returns the content in the one form in which it is stored, under a key whose
// name has keyBytes, or says why it cannot be stored. The result shares c's value and links.
//
// MediaType may be a whole Content-Type, and is split. Names go to lower case and are sorted.
// Metadata that repeats a name is joined, as HTTP would: a=1 and A=2 become a="1, 2". The
// terms of an index are sorted and lose their repeats: the _int terms 10, 02 and 2 become 2 and 10.
//
// Exact supplies the type if that is empty, and Meta if that is nil. Otherwise it follows them.
func (c Content) Normalize(keyBytes int) (*Content, error) {
	if size := c.Size() - len(c.Value); size > MaxMetadataBytes {
		return nil, SizeError{fmt.Errorf("the value's metadata has %d bytes; the limit is %d", size, MaxMetadataBytes)}
	}
	if !fitsHeader(c.Encoding) {
		return nil, fmt.Errorf("the encoding is %.100q; it must be a name such as gzip", c.Encoding)
	}
	if c.Exact != nil && c.MediaType == "" && c.Charset == "" {
		c.MediaType, c.Charset = c.Exact.normalType()
	}
	if c.Exact != nil && c.Meta == nil {
		c.Meta = c.Exact.normalMeta()
	}
	var typeErr, metaErr, indexErr error
	c.MediaType, c.Charset, typeErr = mediatype.Split(c.ContentType())
	if typeErr != nil {
		return nil, MediaTypeError{typeErr}
	}
	c.Meta, metaErr = normalizePairs(c.Meta, joinValues)
	c.Indexes, indexErr = normalizePairs(c.Indexes, normalizeTerms)
	if err := cmp.Or(metaErr, indexErr, checkIndexRows(c.Indexes, keyBytes), checkLinks(c.Links)); err != nil {
		return nil, err
	}
	if c.Exact != nil {
		c.Exact = c.Exact.following(&c)
	}
	return &c, nil
}

func joinValues(_ string, values []string) ([]string, error) {
	return []string{strings.Join(values, ", ")}, nil
}

// normalizePairs sorts pairs by their normal names, and passes the values of each name through normalize.
func normalizePairs(given []Pair, normalize func(name string, values []string) ([]string, error)) (pairs []Pair, err error) {
	if len(given) == 0 {
		return nil, nil
	}
	named := make(map[string][]string)
	for _, p := range given {
		name, err := NormalName(p.Name)
		if err != nil {
			return nil, err
		}
		named[name] = append(named[name], p.Value)
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		values, err := normalize(name, named[name])
		if err != nil {
			return nil, err
		}
		for _, value := range values {
			pairs = append(pairs, Pair{name, value})
		}
	}
	return pairs, nil
}

// NormalName returns the stored form of the name of an index or of metadata.
func NormalName(name string) (string, error) {
	if !httpguts.ValidHeaderFieldName(name) {
		return "", fmt.Errorf("%.100q cannot name an index or metadata; use what can name an HTTP header, such as ASCII letters, digits, - and _", name)
	}
	return strings.ToLower(name), nil
}

// CheckIndexName fails unless a normal name says what kind of terms its index has.
func CheckIndexName(name string) error {
	if len(name) <= len("_bin") || !strings.HasSuffix(name, "_bin") && !IsIntIndex(name) {
		return fmt.Errorf("the index %.100q needs a name followed by _bin or _int", name)
	}
	return nil
}

// IsIntIndex reports whether the terms of the index with this normal name are integers.
func IsIntIndex(name string) bool { return strings.HasSuffix(name, "_int") }

func normalizeTerms(name string, terms []string) ([]string, error) {
	if err := CheckIndexName(name); err != nil {
		return nil, err
	}
	for _, term := range terms {
		if term == "" || len(term) > MaxTermBytes {
			return nil, fmt.Errorf("the index %.100q has a term of %d bytes; it must have 1 to %d", name, len(term), MaxTermBytes)
		}
	}
	if !IsIntIndex(name) {
		slices.Sort(terms)
		return slices.Compact(terms), nil
	}
	for i, term := range terms {
		normal, ok := NormalInteger(term)
		if !ok {
			return nil, fmt.Errorf("the index %.100q has the term %.40q; it takes decimal integers, in a header with a comma and a space between them", name, term)
		}
		terms[i] = normal
	}
	slices.SortFunc(terms, compareIntegers)
	return slices.Compact(terms), nil
}

func checkIndexRows(rows []Pair, keyBytes int) error {
	size := 0
	for _, row := range rows {
		size += len(row.Name) + len(row.Value) + keyBytes
	}
	if size > MaxIndexRowsBytes {
		return fmt.Errorf("the value's %d index rows, each a name, a term and the key, are over the limit of %d bytes", len(rows), MaxIndexRowsBytes)
	}
	return nil
}

func checkLinks(links []Link) error {
	for _, l := range links {
		if err := (Key{Bucket: l.Bucket, Name: l.Key}).Validate(); err != nil {
			return fmt.Errorf("in a link, %w", err)
		}
	}
	return nil
}

// ContentType returns the media type and the charset as one Content-Type.
func (c *Content) ContentType() string { return mediatype.Join(c.MediaType, c.Charset) }
