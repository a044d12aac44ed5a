//go:build !linux || race

package transport

import "net"

// direct leaves the connection alone. The race detector needs that, as it learns
// the order of events from the standard library's reads and writes.
func direct(conn net.Conn) net.Conn { return conn }
