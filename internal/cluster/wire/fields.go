package wire

import "github.com/kvd/kvd/internal/base/codec"

// The messages that every request or transfer sends list their fields here. The
// order is the protocol: only append.

// Code implements codec.Coded.
func (m *Read) Code(c *codec.Coder) {
	c.Struct(10, func() {
		codeKey(c, &m.Key)
		c.Fixed(m.Request[:])
		codec.Int(c, &m.Epoch)
		c.Bool(&m.WantReceipts)
		c.Bool(&m.Probe)
		codec.Int(c, &m.MaxBytes)
		c.Bool(&m.Bulk)
		codec.Int(c, &m.Stamp)
		c.Bool(&m.Announce)
		codec.Int(c, &m.Have)
	})
}

// Code implements codec.Coded.
func (m *Found) Code(c *codec.Coder) {
	c.Struct(6, func() {
		codeCopy(c, &m.Copy)
		c.Bool(&m.Damaged)
		codec.Int(c, &m.Rival)
		c.Bool(&m.Same)
		codec.Optional(c, &m.Logged, func(c *codec.Coder, p *Place) { p.Code(c) })
		c.Bool(&m.Dropped)
	})
}

// Code implements codec.Coded.
func (m *Store) Code(c *codec.Coder) {
	c.Struct(8, func() {
		codeKey(c, &m.Key)
		c.Fixed(m.Request[:])
		codec.Int(c, &m.Epoch)
		codec.Int(c, &m.Began)
		codec.Int(c, &m.Purpose)
		codeCopy(c, &m.Copy)
		c.Bool(&m.Bulk)
		c.Bool(&m.WantRetried)
	})
}

// Code implements codec.Coded.
func (m *Stored) Code(c *codec.Coder) {
	c.Struct(3, func() {
		codec.List(c, &m.Twins, CodeDot)
		codec.List(c, &m.Receipts, codeReceipt)
		codec.Int(c, &m.Retried)
	})
}

// Code implements codec.Coded.
func (m *Forward) Code(c *codec.Coder) {
	c.Struct(11, func() {
		codeKey(c, &m.Write.Key)
		codec.Int(c, &m.Write.Began)
		codeSibling(c, &m.Write.Sibling)
		c.Binary(&m.Write.Seen)
		codec.Int(c, &m.Answers)
		codec.Int(c, &m.FromOwners)
		codec.List(c, &m.Chain, codeHop)
		codec.Int(c, &m.Left)
		c.Bool(&m.Sloppy)
		c.Bool(&m.Write.Bulk)
		codec.Int(c, &m.Write.Generation)
	})
}

// Code implements codec.Coded.
func (m *Answer) Code(c *codec.Coder) {
	c.Struct(4, func() {
		codec.List(c, &m.Chain, codeHop)
		c.Bool(&m.Sloppy)
		codec.Optional(c, &m.Refusal, codeRefusal)
		c.Bool(&m.Minted)
	})
}

// Code implements codec.Coded.
func (m *Pull) Code(c *codec.Coder) {
	c.Struct(3, func() {
		codeRange(c, &m.Range)
		codec.List(c, &m.Have, codec.Int)
		codec.Int(c, &m.MaxBytes)
	})
}

// Code implements codec.Coded.
func (m *Rows) Code(c *codec.Coder) {
	c.Struct(5, func() {
		codeRange(c, &m.Range)
		codec.List(c, &m.Rows, func(c *codec.Coder, r *Row) {
			c.Struct(2, func() {
				codeKey(c, &r.Key)
				codeCopy(c, &r.Copy)
			})
		})
		c.Bytes(&m.Next)
		codec.List(c, &m.Damaged, codeKey)
		c.Bool(&m.Corrupt)
	})
}

// Code implements codec.Coded.
func (m *Leaves) Code(c *codec.Coder) {
	c.Struct(LeafCount+2, func() {
		for i := range m.Digests {
			codec.Int(c, &m.Digests[i])
		}
		c.Bytes(&m.Damaged)
		codec.Int(c, &m.MaxBytes)
	})
}

// Code implements codec.Coded.
func (m *Scanned) Code(c *codec.Coder) {
	c.Struct(3, func() {
		codec.List(c, &m.Rows, func(c *codec.Coder, r *IndexRow) {
			c.Struct(2, func() {
				c.Bytes(&r.Position)
				codec.Int(c, &r.Mark)
			})
		})
		c.Bytes(&m.Through)
		codec.List(c, &m.CannotTell, codec.Int)
	})
}

func codeCopy(c *codec.Coder, v *Copy) {
	c.Struct(3, func() {
		CodeObject(c, &v.Object)
		codec.List(c, &v.Receipts, codeReceipt)
		codec.Optional(c, &v.Slot, CodeSlot)
	})
}

func codeRefusal(c *codec.Coder, r *Refusal) {
	c.Struct(2, func() {
		codec.Int(c, &r.Code)
		c.String(&r.Cause)
	})
}

func codeReceipt(c *codec.Coder, r *Receipt) {
	c.Struct(2, func() {
		c.Fixed(r.Request[:])
		CodeDot(c, &r.Dot)
	})
}

func codeHop(c *codec.Coder, h *Hop) {
	c.Struct(2, func() {
		codec.Int(c, &h.ID)
		c.String(&h.Name)
	})
}

func codeRange(c *codec.Coder, r *Range) {
	c.Struct(5, func() {
		codec.Int(c, &r.Exchange)
		codec.Int(c, &r.Partition)
		codec.Int(c, &r.Section)
		c.Bytes(&r.Leaves)
		c.Bytes(&r.From)
	})
}
