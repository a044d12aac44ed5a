package kvd

import (
	"log/slog"
	"time"
)

// Config describes a node. Only DataDir is required; a zero field means its default.
type Config struct {
	// DataDir holds the node's identity and data. It is created if need be.
	DataDir string
	// Name is how operators refer to the node. The default is the name that it
	// has had so far, or for a new node one made from its ID.
	Name string

	// HTTPAddr is where clients connect, and PeerAddr where other nodes do. Each
	// defaults to a free port on 127.0.0.1.
	HTTPAddr, PeerAddr string
	// Advertise is the address at which other nodes reach PeerAddr, if it differs.
	Advertise string
	// PBAddr is where clients of Riak's Protocol Buffers API connect. Without it, they cannot.
	PBAddr string

	// Credentials is a directory, as kvd init makes it, from which the node takes
	// mutual TLS for its peers, and HTTPS and tokens for its clients. A node
	// without one listens only on loopback.
	Credentials string
	// Insecure lets the node listen anywhere without credentials, or with only some.
	Insecure bool

	// Join lists peer addresses of the cluster to join. Without it, a new node
	// founds a cluster of one. New nodes that all have the same list, with their own
	// addresses in it, found one together when all have started. Once the node is in
	// a cluster, these are only further addresses at which to look for its members.
	Join []string
	// Replace names a dead member whose place a new, joining node takes.
	Replace string

	// Zone is what the node may fail together with, such as a rack. Copies are
	// spread over zones. The default is the zone that it has had so far.
	Zone string
	// Weight is the node's share of the data, relative to the others'. The
	// default is the weight that it has had so far, or 1.
	Weight int

	// Replicas (default 3) is the copies kept of each key, and Partitions (default
	// 256) the pieces in which data moves. Both count only when a cluster is founded.
	Replicas, Partitions int

	// RetryWindow (default 1h) is how long a repeated Idempotency-Key is
	// recognised. A longer one keeps tombstones and receipts for longer.
	RetryWindow time.Duration
	// SweepInterval (default 5m) is how often the cluster looks for what it may forget.
	SweepInterval time.Duration

	// MaxValueBytes (default 16 MiB) bounds a value. MaxSiblings (100) and
	// MaxSiblingBytes (64 MiB) bound what writes may add to one key. Every request
	// moves a key's siblings whole, so larger limits allow slower requests.
	MaxValueBytes   int64
	MaxSiblings     int
	MaxSiblingBytes int64
	// MaxHintBytes (default 1 GiB) bounds what the node keeps for unreachable owners.
	MaxHintBytes int64
	// TransferRate bounds the bytes per second that the node fetches for moves and
	// repair, which spares clients and slows healing. The default is no bound.
	TransferRate int64

	// LowMemory uses small tables and caches, which suits many nodes in one
	// process and slows writes to large data sets.
	LowMemory bool
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}
