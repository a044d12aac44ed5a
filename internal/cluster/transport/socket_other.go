//go:build !linux

package transport

import "net"

// direct leaves the connection alone.
func direct(conn net.Conn) net.Conn { return conn }
