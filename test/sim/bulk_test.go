package sim

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/fakenet"
	"github.com/kvd/kvd/test/internal/workload"
)

var (
	largeKey = workload.Key{Bucket: "large", Name: "value"}
	// largeValue is just too large to be handled without a reservation.
	largeValue = strings.Repeat("v", budget.Small+budget.Small/8)

	storeKind = kindOf(&wire.Store{})
	// bulkKinds are those of queries and transfers.
	bulkKinds = []kind{kindOf(&wire.Scan{}), kindOf(&wire.Scanned{}), kindOf(&wire.Leaves{}), kindOf(&wire.Pull{}), kindOf(&wire.Rows{})}
)

// watchLane demands that single requests have their connections to themselves.
func (w *world) watchLane(f fakenet.Frame) {
	k := kind(f.Data[0])
	if f.Lane != transport.Requests || k != storeKind && !slices.Contains(bulkKinds, k) {
		return
	}
	_, body, _ := wire.Decode(f.Data)
	if store, ok := body.(*wire.Store); !ok || store.Purpose == wire.Hint {
		w.t.Errorf("%s sends %s bulk work, a %T, on the connection for single requests", f.From, f.To, body)
	}
}

// useLargeValue is a client that mostly reads one large value, and sometimes writes it.
func (w *world) useLargeValue() {
	options := workload.Options{Query: fmt.Sprint("timeout=", w.timeout.Milliseconds())}
	for written := false; w.pause(w.length / 4); {
		client := w.client(w.anyMachine())
		if written && w.dice.chance(0.8) {
			_, _ = client.Get(w.calm, largeKey, options) // any request may fail while the faults go on
		} else if r, err := client.Put(w.calm, largeKey, largeValue, options); err == nil && r.OK() {
			written = true
		}
	}
}

// serveLargeValue demands that every node can read the large value, if there is one.
func (w *world) serveLargeValue() error {
	if !w.has(largeValues) {
		return nil
	}
	for _, m := range w.running() {
		r, err := w.client(m).Get(w.ended, largeKey, workload.Options{})
		if err != nil {
			return err
		}
		if r.Status != http.StatusNotFound && r.Body != largeValue {
			return fmt.Errorf("%s cannot read the large value: %v", m.Name, r)
		}
	}
	return nil
}

// watchRoom demands that a replica sends no more than the reader has reserved memory for.
func (w *world) watchRoom(i int) peer.Tap {
	var mu sync.Mutex
	room := map[wire.Address]int{}
	return func(p peer.Passage) {
		mu.Lock()
		defer mu.Unlock()
		switch m := p.Body.(type) {
		case *wire.Read:
			room[p.Header.ReplyTo] = m.MaxBytes
		case *wire.Found:
			size := 0
			for _, s := range m.Copy.Object.Siblings {
				if s.Content != nil {
					size += len(s.Content.Value)
				}
			}
			if most := room[p.Header.ReplyTo]; p.Sent && most > 0 && size > most {
				w.t.Errorf("%s sends %d bytes to a reader that has room for %d", w.cluster.Machine(i).Name, size, most)
			}
		}
	}
}
