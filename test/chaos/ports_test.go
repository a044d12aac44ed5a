//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// The ports lie above kvd's defaults and below those that systems hand out for
// outgoing connections, so nothing takes a node's while it is down.
const (
	firstPort  = 20_000
	portBlocks = 4000
	blockPorts = 3
)

// claimPorts returns two loopback addresses that are the test's until it ends.
// It listens on a third, which keeps other runs of these tests off the block.
func claimPorts(t *testing.T) (httpAddr, peerAddr string) {
	t.Helper()
	// A child that forked now would keep the trial listeners until it execs.
	forking.Lock()
	defer forking.Unlock()
	for range 100 {
		var held []net.Listener
		base := firstPort + blockPorts*rand.IntN(portBlocks)
		for port := base; port < base+blockPorts; port++ {
			l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
			if err != nil {
				break
			}
			held = append(held, l)
		}
		if len(held) < blockPorts {
			release(held...)
			continue
		}
		t.Cleanup(func() { release(held[0]) })
		release(held[1:]...)
		return held[1].Addr().String(), held[2].Addr().String()
	}
	t.Fatal("found no free ports")
	return "", ""
}

func release(listeners ...net.Listener) {
	for _, l := range listeners {
		_ = l.Close()
	}
}
