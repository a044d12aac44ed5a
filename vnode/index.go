package vnode

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/kvd/kvd/object"
)

// Index rows have no value. They commit with their object, and order a
// partition's keys by bucket, index, term and name:
//
//	'i' partition type bucket index term name
//
// Every key that holds a value has one row whose index and term are empty, for listings.

// reindex adds and removes the index rows in which next differs from old.
func (c *change) reindex(key object.Key, old, next object.Object) {
	before, after := indexTerms(old), indexTerms(next)
	for term := range before {
		if !after[term] {
			c.batch.Delete(c.v.indexKey(key, term))
		}
	}
	for term := range after {
		if !before[term] {
			c.batch.Set(c.v.indexKey(key, term), nil)
		}
	}
}

func indexTerms(o object.Object) map[object.Pair]bool {
	terms := map[object.Pair]bool{}
	for _, s := range o.Siblings {
		if s.Content == nil {
			continue
		}
		terms[object.Pair{}] = true
		for _, term := range s.Content.Indexes {
			terms[term] = true
		}
	}
	return terms
}

func (v *vnode) indexKey(key object.Key, term object.Pair) []byte {
	b := append(partitionPrefix(indexPrefix, v.partition), object.Key{Type: key.Type, Bucket: key.Bucket}.Bytes()...)
	b = appendOrdered(b, term.Name)
	if n, err := strconv.ParseInt(term.Value, 10, 64); err == nil && strings.HasSuffix(term.Name, "_int") {
		b = binary.BigEndian.AppendUint64(b, uint64(n)^1<<63)
	} else {
		b = appendOrdered(b, term.Value)
	}
	return append(b, key.Name...)
}

// appendOrdered ends s in a way that keeps its order, whatever follows.
func appendOrdered(b []byte, s string) []byte {
	return append(append(b, strings.ReplaceAll(s, "\x00", "\x00\xff")...), 0, 1)
}
