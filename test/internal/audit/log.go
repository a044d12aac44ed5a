// Package audit holds nodes to the rules of the design, by what they send, receive and sync.
//
// The checker of package history needs a broken rule to harm a client, which may take three
// more faults in a row. An audit sees the broken rule itself. It records a run in simulated
// time, and then replays it to the rules. Each is written from docs/architecture.md, and
// takes nothing from the nodes' code but the pure values: clocks, objects and the ring.
package audit

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/history"
)

// A Log records what the nodes of one cluster do. The zero value is empty.
type Log struct {
	mu     sync.Mutex
	events []event
	disks  map[*fakedisk.Disk]*disk
}

// An event is something that a process did, or that a client saw.
type event struct {
	at      time.Time
	phase   phase
	process *process
	// what is an opening, a group, a *peer.Passage, a history.Op or a history.Page.
	what any
}

// A phase orders the events of one instant. A row can be read just before its sync is
// recorded, and a client's answer has no place among the messages but its time.
type phase uint8

const (
	storing phase = iota
	talking
	answering
)

// An opening holds the rows that a process found on its disk, and a group those of one sync.
type (
	opening []storage.Op
	group   []storage.Op
)

// Equip records the node that is about to start on a machine. The disk's syncs must take time.
func (l *Log) Equip(name string, on *fakedisk.Disk, m *node.Machine) {
	p, open, next := newProcess(name, l.disk(on)), m.Disk, m.Tap
	m.Tap = func(passage peer.Passage) {
		kept := passage
		if _, large := kept.Body.(*wire.State); large {
			kept.Body = &wire.State{} // no rule reads it, and a node that is stuck may fetch it without end
		}
		l.add(talking, p, &kept)
		if next != nil {
			next(passage)
		}
	}
	m.Disk = func() (storage.Engine, error) {
		engine, err := open()
		if err != nil {
			return nil, err
		}
		var rows opening
		_ = engine.Scan(nil, nil, func(key, value []byte) bool { // the node meets any failure itself
			rows = append(rows, storage.Op{Key: bytes.Clone(key), Value: bytes.Clone(value)})
			return true
		})
		l.add(storing, p, rows)
		return recordedEngine{engine, l, p}, nil
	}
}

func (l *Log) disk(on *fakedisk.Disk) *disk {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.disks == nil {
		l.disks = map[*fakedisk.Disk]*disk{}
	}
	if l.disks[on] == nil {
		l.disks[on] = newDisk()
	}
	return l.disks[on]
}

func (l *Log) add(ph phase, p *process, what any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, event{time.Now(), ph, p, what})
}

type recordedEngine struct {
	storage.Engine
	log     *Log
	process *process
}

func (e recordedEngine) Write(ops []storage.Op) error {
	err := e.Engine.Write(ops)
	if err == nil {
		e.log.add(storing, e.process, group(slices.Clone(ops)))
	}
	return err
}

// Check returns the first violation of each rule. It takes the clients' history,
// and the time from which that counts. It may be called only once.
func (l *Log) Check(h history.History, zero time.Time) []history.Violation {
	l.mu.Lock()
	events := l.events
	l.events = nil
	l.mu.Unlock()
	if len(events) == 0 {
		return nil
	}
	for _, op := range h.Ops {
		events = append(events, event{at: zero.Add(op.End), phase: answering, what: op})
	}
	for _, page := range h.Pages {
		events = append(events, event{at: zero.Add(page.End), phase: answering, what: page})
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.phase, b.phase)) })

	a := newAuditor(h, zero)
	for _, e := range events {
		a.replay(e)
	}
	return a.violations
}
