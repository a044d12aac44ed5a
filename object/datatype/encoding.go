package datatype

import (
	"github.com/kvd/kvd/internal/base/codec"
)

// Updates and snapshots are stored, and a snapshot is in backups too. Fields may only ever be added at the end.

// Code implements codec.Coded.
func (u *Update) Code(c *codec.Coder) {
	c.Struct(5, func() {
		codec.Int(c, &u.kind)
		codec.Int(c, &u.increment)
		codeSketch(c, &u.sketch)
		codec.List(c, &u.additions, func(c *codec.Coder, a *addition) {
			c.Struct(3, func() {
				codePath(c, &a.path)
				codec.Int(c, &a.increment)
				c.String(&a.register)
			})
		})
		codeRemoval(c, &u.removal)
	})
}

// Code implements codec.Coded.
func (s *snapshot) Code(c *codec.Coder) {
	c.Struct(7, func() {
		codec.Int(c, &s.kind)
		codeTotal(c, &s.total)
		codeSketch(c, &s.sketch)
		codec.List(c, &s.entries, func(c *codec.Coder, e *entry) {
			c.Struct(2, func() {
				codePath(c, &e.path)
				c.Expect(e.path.fits(s.kind, 0))
				codec.List(c, &e.tags, func(c *codec.Coder, t *tag) {
					c.Expect(!s.portable || len(e.tags) == 1)
					codeTag(c, t)
				})
				c.Expect(len(e.tags) > 0)
			})
		})
		codec.List(c, &s.pending, func(c *codec.Coder, r *removal) {
			c.Expect(!s.portable)
			codeRemoval(c, r)
		})
		codec.Int(c, &s.updated)
		codec.Int(c, &s.created)
	})
}

func codePath(c *codec.Coder, p *path) { c.String((*string)(p)) }

func codeTotal(c *codec.Coder, t *total) {
	c.Struct(2, func() {
		codec.Int(c, &t.high)
		codec.Int(c, &t.low)
	})
}

func codeTag(c *codec.Coder, t *tag) {
	c.Struct(6, func() {
		codec.Int(c, &t.dot.Actor)
		codec.Int(c, &t.dot.Time)
		codec.Int(c, &t.request)
		codeTotal(c, &t.total)
		codec.Int(c, &t.stamp)
		c.String(&t.register)
	})
}

func codeSketch(c *codec.Coder, s *sketch) {
	c.Struct(3, func() {
		codec.Int(c, &s.precision)
		codec.List(c, &s.hashes, codec.Int)
		c.Bytes(&s.registers)
	})
}

func codeRemoval(c *codec.Coder, r *removal) {
	c.Struct(3, func() {
		codec.List(c, &r.paths, codePath)
		c.Binary(&r.seen.Clock)
		codec.List(c, &r.seen.requests, codec.Int)
	})
}
