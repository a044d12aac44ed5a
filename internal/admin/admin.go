// Package admin is what an operator can ask of a node: its status, changes to the
// members, bucket properties and tokens, and recovery. The JSON of its types is public.
package admin

import (
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/admin/lifecycle"
)

// An Admin answers an operator on behalf of one member.
type Admin struct {
	*lifecycle.Member
	credentials *credentials.Dir
	// Traffic is told of each request by whoever wires the node.
	Traffic Traffic

	tokens atomic.Pointer[tokenTable]
	// current is closed once the node has checked its stored state against its peers'.
	current chan struct{}
	// served is a partition for which the node last found a quorum.
	served   atomic.Uint32
	progress lastProgress
}

// New returns an Admin.
func New(member *lifecycle.Member, credentials *credentials.Dir) *Admin {
	return &Admin{Member: member, credentials: credentials, Traffic: Traffic{started: time.Now()}, current: make(chan struct{})}
}
