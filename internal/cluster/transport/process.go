package transport

import (
	"context"
	"fmt"
	"time"

	"github.com/kvd/kvd/ring"
)

// A Process is one run of a node, as it describes itself in a handshake.
type Process struct {
	Cluster ring.ClusterID `msgpack:"cluster"`
	ID      ring.NodeID    `msgpack:"from"`
	Addr    string         `msgpack:"addr"` // where it listens, if it says
	// Run tells two processes with one ID apart, and Uptime decides which of them stays.
	Run    uint64        `msgpack:"run"`
	Uptime time.Duration `msgpack:"uptime"`
}

// Clones reports whether p and other are two processes with one member's identity.
func (p Process) Clones(other Process) bool {
	return p.Cluster == other.Cluster && p.ID == other.ID && p.Run != other.Run
}

// A CloneError says that this process was started from a copy of the data
// directory of a member that is running.
type CloneError struct{ OriginalAddr string }

// Error names the original's address.
func (e *CloneError) Error() string {
	return fmt.Sprintf("another process with this node's identity is already running at %s", e.OriginalAddr)
}

// Process describes this process.
func (t *Transport) Process() Process {
	return Process{Cluster: t.cluster(), ID: t.self, Addr: t.addr, Run: t.run, Uptime: time.Since(t.started)}
}

// Identify returns the process that listens at addr, whatever its cluster.
func (t *Transport) Identify(ctx context.Context, addr string) (Process, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, a, err := t.connect(ctx, addr, Hello{Purpose: forAsk})
	if err != nil {
		return Process{}, err
	}
	_ = conn.Close()
	return a.Process, nil
}
