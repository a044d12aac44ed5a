package audit

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

// What the audit reads of the stored format: see vnode/layout.go and package meta.
const (
	dataPrefix, hintPrefix, gapPrefix = 'd', 'h', 'g'
	clockKey                          = "mclock"
	sectionOffset, nameOffset         = 3, 5
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A record is the value of a row.
type record struct {
	object  object.Object
	damaged bool
	dots    []vclock.Dot
	slot    *wire.Slot
	// seq is the event that wrote it.
	seq int
}

// Code implements codec.Coded.
func (r *record) Code(c *codec.Coder) {
	c.Struct(4, func() {
		wire.CodeObject(c, &r.object)
		c.Bool(&r.damaged)
		codec.List(c, &r.dots, wire.CodeDot)
		codec.Optional(c, &r.slot, wire.CodeSlot)
	})
}

// An image is what a process has on its disk now, as far as it knows: rot shows only once it has been found.
type image struct {
	// exempt holds the objects of the buckets that are dropped.
	objects, hints, exempt map[object.Key]record
	receipts               map[keyedRequest]record
	reserved               vclock.Time
}

func newImage() image {
	return image{objects: map[object.Key]record{}, hints: map[object.Key]record{}, exempt: map[object.Key]record{}, receipts: map[keyedRequest]record{}}
}

// A disk outlives its processes. It remembers all that it has ever held, so no rule has to ask what became of that.
type disk struct {
	clocks, hinted map[object.Key]vclock.Clock
	ballots        map[object.Key]vclock.Time
	// receipts includes those that live siblings stand for.
	receipts map[keyedReceipt]bool
	reserved vclock.Time
	// joined says that a process on it has been in the cluster.
	joined bool
}

func newDisk() *disk {
	return &disk{
		clocks: map[object.Key]vclock.Clock{}, hinted: map[object.Key]vclock.Clock{},
		ballots: map[object.Key]vclock.Time{}, receipts: map[keyedReceipt]bool{},
	}
}

// A rowChange is a new version of a key's row. A row that does not exist is zero.
type rowChange struct {
	*process
	key       object.Key
	old, next record
}

func (a *auditor) open(p *process, rows opening) {
	for _, op := range rows {
		if key, _, isObject := a.apply(p, op); isObject {
			a.learn(key, p.objects[key].object)
		}
	}
	if p.disk.joined {
		p.started = p.reserved
	}
	a.onStart.call(p)
}

func (a *auditor) sync(p *process, ops group) {
	// A batch that was submitted before the last sync but one had ended went into the last, at the latest.
	notBefore := p.syncs[0]
	p.syncs = [2]int{p.syncs[1], a.seq}
	lose := func(key []byte) {
		pl := place{p, ring.Partition(binary.BigEndian.Uint16(key[1:]))}
		pl.vnode().losses++
		a.onLoss.call(loss{place: pl, notBefore: notBefore})
	}
	for _, op := range ops {
		if op.Key[0] == gapPrefix && !op.Delete {
			lose(op.Key)
		}
		key, old, isObject := a.apply(p, op)
		if !isObject {
			continue
		}
		next := p.objects[key]
		if next.damaged && !old.damaged {
			lose(op.Key)
		}
		a.noteCopy(sighting{p, key, next.object, nil})
		a.onRow.call(rowChange{p, key, old, next})
	}
	a.onSync.call(p)
}

// apply changes the process's image. If the row is an object's, it returns the key and what the row held before.
func (a *auditor) apply(p *process, op storage.Op) (key object.Key, old record, isObject bool) {
	next := record{seq: a.seq}
	switch {
	case exemptRow(op.Key):
		if op.Key[0] == dataPrefix && wire.Section(op.Key[sectionOffset]) == wire.Objects {
			key, _ = object.ParseKey(op.Key[nameOffset:])
			old = p.exempt[key]
			exists := decode(op, &next)
			put(p.exempt, key, next, exists)
			a.onExemptRow.call(rowChange{p, key, old, next})
		}
	case string(op.Key) == clockKey:
		decode(op, &p.reserved)
		p.disk.reserved = max(p.disk.reserved, p.reserved)
	case op.Key[0] == hintPrefix:
		key, _ = object.ParseKey(op.Key[1:])
		exists := decode(op, &next)
		put(p.hints, key, next, exists)
		p.disk.hinted[key] = p.disk.hinted[key].Join(next.object.Clock)
	case op.Key[0] != dataPrefix:
	case wire.Section(op.Key[sectionOffset]) == wire.Receipts:
		end := len(op.Key) - len(object.RequestID{})
		key, _ = object.ParseKey(op.Key[nameOffset:end])
		of, exists := keyedRequest{key, object.RequestID(op.Key[end:])}, decode(op, &next)
		if old, had := p.receipts[of]; had && exists {
			a.onReceipt.call(rowChange{p, key, old, next})
		}
		put(p.receipts, of, next, exists)
		for _, d := range next.dots {
			p.disk.receipts[keyedReceipt{of, d}] = true
		}
	default:
		key, _ = object.ParseKey(op.Key[nameOffset:])
		old = p.objects[key]
		exists := decode(op, &next)
		put(p.objects, key, next, exists)
		p.disk.hold(key, next)
		return key, old, true
	}
	return key, old, false
}

func (d *disk) hold(key object.Key, r record) {
	d.clocks[key], d.ballots[key] = d.clocks[key].Join(r.object.Clock), max(d.ballots[key], r.slot.AcceptedAt())
	for _, s := range r.object.Siblings {
		d.receipts[keyedReceipt{keyedRequest{key, s.Stamp.Request}, s.Dot}] = true
	}
}

func put[K comparable](rows map[K]record, key K, r record, exists bool) {
	if exists {
		rows[key] = r
	} else {
		delete(rows, key)
	}
}

// decode reports whether the op leaves a value that is intact.
func decode(op storage.Op, into any) bool {
	n := len(op.Value) - crc32.Size
	if op.Delete || n < 0 {
		return false
	}
	sum := crc32.Update(crc32.Update(uint32(len(op.Key)), castagnoli, op.Key), castagnoli, op.Value[:n])
	return sum == binary.BigEndian.Uint32(op.Value[n:]) && codec.Decode(op.Value[:n], into) == nil
}
