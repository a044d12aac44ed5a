package wire

import (
	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// This is how objects are encoded, between nodes and on disk alike.

// CodeObject codes an object. One that was decoded has yet to be validated.
func CodeObject(c *codec.Coder, o *object.Object) {
	c.Struct(4, func() {
		c.Binary(&o.Clock)
		codec.List(c, &o.Siblings, codeSibling)
		codeStamp(c, &o.Cut)
		codec.Int(c, &o.Generation)
	})
}

// CodeDot codes a dot.
func CodeDot(c *codec.Coder, d *vclock.Dot) {
	c.Struct(2, func() {
		codec.Int(c, &d.Actor)
		codec.Int(c, &d.Time)
	})
}

func codeStamp(c *codec.Coder, s *object.Stamp) {
	c.Struct(2, func() {
		codec.Int(c, &s.Time)
		c.Fixed(s.Request[:])
	})
}

func codeSibling(c *codec.Coder, s *object.Sibling) {
	c.Struct(8, func() {
		CodeDot(c, &s.Dot)
		codeStamp(c, &s.Stamp)
		c.Bool(&s.Repeatable)
		c.Bool(&s.Keyed)
		c.Bool(&s.LastWriteWins)
		codec.Optional(c, &s.Content, codeContent)
		c.Bool(&s.Provisional)
		c.Bool(&s.FirstInSecond)
	})
}

func codeContent(c *codec.Coder, v *object.Content) {
	c.Struct(10, func() {
		c.Bytes(&v.Value)
		c.String(&v.MediaType)
		c.String(&v.Charset)
		c.String(&v.Encoding)
		codec.List(c, &v.Meta, codePair)
		codec.List(c, &v.Indexes, codePair)
		codec.List(c, &v.Links, func(c *codec.Coder, l *object.Link) { codeStrings(c, &l.Bucket, &l.Key, &l.Tag) })
		codec.Int(c, &v.Expires)
		codec.Int(c, &v.Part)
		codec.Optional(c, &v.Exact, codeExact)
	})
}

func codeExact(c *codec.Coder, e *object.Exact) {
	c.Struct(3, func() {
		c.String(&e.ContentType)
		c.String(&e.Charset)
		codec.List(c, &e.Meta, codePair)
	})
}

func codePair(c *codec.Coder, p *object.Pair) { codeStrings(c, &p.Name, &p.Value) }

func codeKey(c *codec.Coder, k *object.Key) { codeStrings(c, &k.Type, &k.Bucket, &k.Name) }

func codeStrings(c *codec.Coder, fields ...*string) {
	c.Struct(len(fields), func() {
		for _, field := range fields {
			c.String(field)
		}
	})
}
