package node

import (
	"fmt"
	"math"

	"github.com/kvd/kvd/internal/base/connlimit"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/pbapi"
)

// pbShare is less than clientShare, so that both listeners together leave descriptors for files and peers.
const pbShare = 0.3

// servePB opens the Protocol Buffers listener, if the settings ask for one.
func (n *Node) servePB(network transport.Network) error {
	if n.settings.PBAddr == "" {
		return nil
	}
	listener, err := network.Listen(n.settings.PBAddr)
	if err != nil {
		return fmt.Errorf("cannot listen for Protocol Buffers: %w", err)
	}
	n.pb = pbapi.Serve(listener, pbapi.Config{
		Service: n.service, Name: n.Name, TLS: n.credentials.HTTPS(), Conns: connlimit.New(pbShare, math.MaxInt), Log: n.Log,
	})
	return nil
}

// PBAddr returns where the node serves Protocol Buffers, or "" if it does not.
func (n *Node) PBAddr() string {
	if n.pb == nil {
		return ""
	}
	return n.pb.Addr()
}
