// Package kvd runs a node of the kvd key/value store inside a Go program.
//
// A node serves the same HTTP API as the kvd command, and forms a cluster with
// any other node. [Node.Client] reads and writes through it without HTTP.
// For clusters in tests, see package test/kvdtest.
package kvd

import (
	"context"
	"net/http"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/local"
	"github.com/kvd/kvd/internal/node"
)

// ErrConfig is wrapped by every error of Start that is due to a bad setting.
var ErrConfig = node.ErrSettings

// A Node is one running member of a cluster. It is safe for concurrent use.
type Node struct{ node *node.Node }

// Start returns once the node is a member of a cluster and serves requests. With
// Config.Join it waits for a peer to come up; its share of the data may still be
// on its way. The context bounds only the start: call Close to stop the node.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	n, err := node.Start(ctx, node.Settings(cfg), node.Machine{})
	if err != nil {
		return nil, err
	}
	return &Node{n}, nil
}

// Name returns the node's name.
func (n *Node) Name() string { return n.node.Name() }

// URL returns the base URL of the node's HTTP API.
func (n *Node) URL() string { return n.node.URL() }

// PBAddr returns the address of the node's Protocol Buffers API, or "" if Config.PBAddr was not set.
func (n *Node) PBAddr() string { return n.node.PBAddr() }

// PeerAddr returns the address by which other nodes join this one.
func (n *Node) PeerAddr() string { return n.node.PeerAddr() }

// Handler returns the HTTP API, for serving elsewhere than at URL.
func (n *Node) Handler() http.Handler { return n.node.Handler() }

// Client returns a client that calls this node inside the process, with no socket
// and no JSON. It has every right, and needs no token and no Close. Values are
// copied both ways, so callers may change what they have written or read.
//
// It retries as a client with the default Config does, but has no other node to turn
// to: once this one has stopped, every call fails at once.
func (n *Node) Client() *client.Client {
	return client.Over(local.Backend(func(context.Context) (local.Node, error) { return n.node, nil }))
}

// Join moves the node, which must be alone and hold no keys, into the cluster of
// the given peer address, and waits until the data has moved. If ctx ends after
// the cluster has answered, the join goes on.
func (n *Node) Join(ctx context.Context, peer string) error {
	if _, err := n.node.Change(ctx, admin.Change{Action: admin.Join, Peer: peer}); err != nil {
		return err
	}
	return n.WaitSettled(ctx)
}

// Leave hands all of the node's data over, and returns once the node has stopped
// for good. It is refused if fewer members than replicas would remain. If ctx
// ends first, the leave may go on.
func (n *Node) Leave(ctx context.Context) error {
	if _, err := n.node.Change(ctx, admin.Change{Action: admin.Leave}); err != nil {
		return err
	}
	return n.node.WaitLeft(ctx)
}

// WaitSettled returns once no member is joining or leaving and no data is moving.
func (n *Node) WaitSettled(ctx context.Context) error { return n.node.WaitSettled(ctx) }

// Close drains the requests in progress and stops the node. It stays a member,
// and resumes when its directory is started again. Close returns what Err then does.
func (n *Node) Close() error { return n.node.Close() }

// Done is closed once the node has stopped: closed, left, removed, or with a failed disk.
func (n *Node) Done() <-chan struct{} { return n.node.Done() }

// Err returns the failure that stopped the node. It is nil while the node runs,
// and after an orderly Close or Leave.
func (n *Node) Err() error { return n.node.Err() }
