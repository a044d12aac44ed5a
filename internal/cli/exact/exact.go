// Package exact gives a key exactly the values that a read found somewhere else:
// every sibling, with its metadata and its expiry. Restores, imports and mirrors share it.
package exact

import (
	"bytes"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
)

// AtMajority returns a client that asks a majority of owners, whatever a bucket's quorums
// are: a weaker read could miss an acknowledged write, or fail to replace one.
func AtMajority(c *client.Client) *client.Client {
	return c.With(client.Options{R: client.Majority, PR: client.Majority, W: client.Majority, PW: client.Majority})
}

// Writes returns the writes that turn what was found into what is wanted: a delete, if that is
// nothing. They all carry the one context, so each replaces what was there, and none replaces another.
func Writes(found client.Object, wanted []client.Value, largeMetadata bool) []client.Op {
	if len(wanted) == 0 {
		return []client.Op{{Verb: client.OpDelete, Key: found.Key, Context: found.Context}}
	}
	ops := make([]client.Op, len(wanted))
	for i, v := range wanted {
		if v.Expires.IsZero() {
			v.TTL = client.Forever
		}
		ops[i] = client.Op{Verb: client.OpPut, Key: found.Key, Value: v, Context: found.Context, LargeMetadata: largeMetadata}
	}
	// A counter may have plain siblings. Its put can replace them, and theirs with a context would replace it.
	if i := slices.IndexFunc(wanted, func(v client.Value) bool { return datatype.IsPortable(Content(v)) }); i >= 0 {
		ops[0], ops[i] = ops[i], ops[0]
		for j := range ops[1:] {
			ops[1+j].Context = ""
		}
	}
	return ops
}

// KeyRefused reports whether the cluster refuses just this key. Any other error would hit the next keys too.
func KeyRefused(err error) bool {
	e, ok := errors.AsType[*client.Error](err)
	return ok && slices.Contains([]int{http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType}, e.Status)
}

// Unexpired reuses the memory of values.
func Unexpired(values []client.Value, now time.Time) []client.Value {
	return slices.DeleteFunc(values, func(v client.Value) bool { return !v.Expires.IsZero() && !v.Expires.After(now) })
}

// Same reports whether two keys hold the same values. It ignores order, but not repeats.
func Same(a, b []client.Value) bool {
	rest := slices.Clone(b)
	for _, v := range a {
		i := slices.IndexFunc(rest, func(w client.Value) bool { return sameValue(v, w) })
		if i < 0 {
			return false
		}
		rest = slices.Delete(rest, i, i+1)
	}
	return len(rest) == 0
}

func sameValue(v, w client.Value) bool {
	return bytes.Equal(v.Data, w.Data) && v.ContentType == w.ContentType && v.Encoding == w.Encoding && v.Expires.Equal(w.Expires) &&
		maps.Equal(v.Meta, w.Meta) && maps.EqualFunc(v.Indexes, w.Indexes, slices.Equal) && slices.Equal(v.Links, w.Links) &&
		reflect.DeepEqual(v.Exact, w.Exact)
}

// Content returns a value as a node would be handed it.
func Content(v client.Value) *object.Content {
	c := &object.Content{Value: v.Data, MediaType: v.ContentType, Encoding: v.Encoding, Exact: httpapi.ImportExact(v.Exact)}
	if v.Meta != nil {
		c.Meta = make([]object.Pair, 0, len(v.Meta))
	}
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
