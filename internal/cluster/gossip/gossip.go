// Package gossip runs hashicorp/memberlist over the peer transport. It carries
// liveness, addresses and "my epoch is e", and it decides nothing.
package gossip

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/ring"
)

// streamTimeout bounds one exchange of member lists.
const streamTimeout = 5 * time.Second

// Config is what Start needs. Its functions run outside memberlist's lock, must
// be quick, and may be called before Start returns but not after Close has.
type Config struct {
	Transport *transport.Transport
	Self      ring.NodeID
	Boot      int64 // grows with each start of this node
	Random    *rand.Rand
	Seeds     []string // further addresses to try while a member is missing
	// Former is the address that this node had before, if it has moved. Another member may be there now.
	Former string

	Epoch   func() ring.Epoch
	Members func() []ring.NodeID // nil while this node is in no cluster
	// OnEpoch hears a peer's epoch, again and again.
	OnEpoch func(ring.NodeID, ring.Epoch)
	// OnAlive hears of a peer that has appeared, returned or restarted.
	OnAlive func(ring.NodeID)

	Log *slog.Logger // silent if nil
}

// Gossip is one node's view of which others are running.
type Gossip struct {
	cfg      Config
	name     name
	carrier  *carrier
	list     *memberlist.Memberlist
	roster   *roster
	down     atomic.Pointer[map[ring.NodeID]bool] // replaced, never changed
	poked    chan struct{}
	complete atomic.Bool

	stop      context.CancelFunc
	workers   sync.WaitGroup
	closeOnce sync.Once
}

// Start begins gossiping and returns at once. Call it before Transport.Serve.
func Start(cfg Config) (*Gossip, error) {
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	ctx, stop := context.WithCancel(context.Background())
	g := &Gossip{
		cfg:     cfg,
		name:    name{cfg.Self, cfg.Boot, cfg.Random.Uint32()},
		carrier: newCarrier(ctx, cfg),
		roster:  newRoster(cfg.Self),
		poked:   make(chan struct{}, 1),
		stop:    stop,
	}
	g.down.Store(&map[ring.NodeID]bool{})

	conf := memberlist.DefaultLANConfig()
	conf.Name = g.name.String()
	conf.Transport = g.carrier
	conf.RequireNodeNames = true
	conf.DisableTcpPings = true // the ordinary ones are TCP already
	conf.EnableCompression = false
	conf.TCPTimeout = streamTimeout
	conf.Logger = log.New(debugLog{ctx, cfg.Log}, "", 0)
	d := delegate{g}
	conf.Delegate, conf.Events, conf.Ping = d, d, d

	var err error
	g.list, err = memberlist.Create(conf)
	if err != nil {
		stop()
		return nil, fmt.Errorf("cannot start gossip: %w", err)
	}
	cfg.Transport.HandleGossip(transport.GossipHandlers{Packet: g.carrier.packet, Stream: g.carrier.stream})
	g.workers.Go(func() { g.run(ctx) })
	return g, nil
}

// Down reports whether id has been declared dead, has said that it is gone, or
// is a member that has not been heard of for a few seconds. It takes no lock.
func (g *Gossip) Down(id ring.NodeID) bool { return (*g.down.Load())[id] }

// Complete reports whether, at some time since the start, no member was missing.
func (g *Gossip) Complete() bool { return g.complete.Load() }

// Poke says that the members have changed, so missing ones are looked for now.
func (g *Gossip) Poke() { signal(g.poked) }

// Close stops gossiping without waiting for any peer. If graceful, it queues a
// farewell to each, which the transport sends even if it is closed next.
// Otherwise peers find out as they would of a crash.
func (g *Gossip) Close(graceful bool) {
	g.closeOnce.Do(func() {
		g.stop()
		g.workers.Wait()
		_ = g.list.Shutdown() // has no failure to report
		if graceful {
			packet := farewell(g.name)
			for _, id := range g.roster.alive() {
				g.cfg.Transport.Send(id, transport.Gossip, packet, nil)
			}
		}
	})
}

// run passes the roster's news on, looks for missing members, and calls the roll.
func (g *Gossip) run(ctx context.Context) {
	s := newSearch(g)
	ticker := time.NewTicker(searchInterval)
	defer ticker.Stop()
	s.round()
	for {
		select {
		case <-ctx.Done():
			return
		case <-g.roster.changed:
			g.announce()
		case <-g.poked:
			s.round()
		case <-ticker.C:
			s.round()
			g.workers.Go(func() { g.rollCall(ctx) })
		}
	}
}

// announce brings the address book and Down up to date before it calls back,
// so that a callback can use the peer that it is told of.
func (g *Gossip) announce() {
	n := g.roster.takeNews()
	for id := range n.died {
		g.cfg.Transport.HangUp(id)
	}
	for id, addr := range n.appeared {
		g.cfg.Transport.Found(id, addr)
	}
	if n.down != nil {
		g.down.Store(&n.down)
	}
	for id := range n.appeared {
		g.cfg.OnAlive(id)
	}
	for id, epoch := range n.epochs {
		g.cfg.OnEpoch(id, epoch)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
