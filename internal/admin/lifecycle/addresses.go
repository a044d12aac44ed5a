package lifecycle

import (
	"context"
	"fmt"
	"net"

	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage/meta"
)

// CheckAddr fails unless addr has a host and a port.
func CheckAddr(addr string) error {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return fmt.Errorf("%q is not an address of the form host:port", addr)
	}
	return nil
}

// forgetGone drops the links to nodes that were gone by an earlier state, and so have had their last answers.
func (m *Member) forgetGone(earlier *ring.State) {
	for id := range m.Transport.Addrs() {
		if fate := earlier.Fate(id); fate == ring.Left || fate == ring.Removed {
			m.Transport.Forget(id)
		}
	}
}

func (m *Member) memberAddresses(state *ring.State) map[ring.NodeID]string {
	known, addrs := m.Transport.Addrs(), map[ring.NodeID]string{}
	for _, id := range membership.IDs(state) {
		if addr, ok := known[id]; ok {
			addrs[id] = addr
		}
	}
	// The way to a member that has taken this node's former address must outlast a restart.
	if m.formerAddr != "" && !m.Gossip.Complete() {
		addrs[m.identity.ID] = m.formerAddr
	}
	return addrs
}

func (m *Member) saveAddresses(ctx context.Context, state *ring.State) error {
	return meta.Save(ctx, m.DB, meta.Addresses, m.memberAddresses(state))
}

func (m *Member) loadAddresses() error {
	addrs, err := meta.Load[map[ring.NodeID]string](m.DB, meta.Addresses)
	for id, addr := range addrs {
		m.Transport.Learn(id, addr)
	}
	if former := addrs[m.identity.ID]; former != m.Transport.Addr() {
		m.formerAddr = former
	}
	return err
}
