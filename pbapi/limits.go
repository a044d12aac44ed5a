package pbapi

import (
	"time"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
)

// Limits on one request.
const (
	// maxMessageBytes bounds a message, apart from any value or operation in it.
	maxMessageBytes = 2 * object.MaxMetadataBytes
	// A message over its limit is skipped, but one over maxSkippedBytes ends the connection. The first
	// bytes of HTTP and of TLS read as a greater length, so a web page cannot get a frame through.
	maxSkippedBytes = 256 << 20

	// Two bytes on the wire can become a whole struct in memory. So a message may have only
	// maxFields at all its depths together, and each counts as fieldBytes against the node's memory.
	maxFields  = 6 * datatype.MaxMembers
	fieldBytes = 128
	maxDepth   = 100

	// maxUnstreamedBytes bounds a listing or a query that is answered in one frame.
	maxUnstreamedBytes = 64 << 20

	// defaultTimeout is less than the service's. Riak's Go and Node.js clients wait
	// five seconds, and then repeat a request that may still be running.
	defaultTimeout = 4 * time.Second
)

// Limits on one connection.
const (
	// bufferBytes is the size of its buffer in each direction. A message that fits is decoded from there.
	bufferBytes = 8 << 10
	// maxTransferTime bounds how long a slow client keeps its place
	// while it sends a frame, and again while it receives one.
	maxTransferTime = 2 * time.Minute
	// shortestTurn is how long it stays open although others wait for a place. Clients begin each
	// connection with TLS, a login or a ping, so in a turn of one request they would get nothing done.
	shortestTurn = time.Second

	// A node that has credentials allows so much time, and so many wrong secrets, for logging in.
	maxLoginTime    = 30 * time.Second
	maxFailedLogins = 3
)
