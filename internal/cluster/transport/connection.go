package transport

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/kvd/kvd/ring"
)

// idleTimeout is how long an unused connection is kept, at least.
const idleTimeout = time.Minute

// connection is the dialer's end of a lane.
type connection struct {
	net.Conn
	cluster ring.ClusterID
	ctx     context.Context
	end     context.CancelFunc // never blocks, so it is safe under a lock
	used    bool               // since the last look; guarded by the link's lock
}

// watch ends conn when the peer does, or when it has been idle. The peer never
// writes, so a read returns only to say that.
func (l *link) watch(conn *connection) {
	closeWhenDone(conn.ctx, conn)
	for conn.SetReadDeadline(time.Now().Add(idleTimeout)) == nil {
		_, err := conn.Read(make([]byte, 1))
		if !errors.Is(err, os.ErrDeadlineExceeded) || l.endIfIdle(conn) {
			break
		}
	}
	conn.end()
	_ = conn.Close()
}

// endIfIdle decides under the lock, so that no frame is taken for a connection
// that is about to end.
func (l *link) endIfIdle(conn *connection) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	idle := !conn.used && !l.writing
	conn.used = false
	if idle {
		conn.end()
	}
	return idle
}
