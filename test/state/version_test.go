package state

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/stage"
)

func TestANodeOfProtocolVersionOneIsRefusedAsAMemberAndAsAJoiner(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) {
		s.Crash(2)
		before := s.State(0)
		old, _ := before.Named(stage.Name(2))
		const refusal = "speaks protocol versions 2 to 2, not 1 to 1; stop all nodes, upgrade the older ones"
		for as, hello := range map[string]transport.Hello{
			"a member": {MinVersion: 1, MaxVersion: 1, Purpose: 1, Process: transport.Process{Cluster: before.Cluster(), ID: old.ID}},
			"a joiner": {MinVersion: 1, MaxVersion: 1, Purpose: 3},
		} {
			conn := must(s.Net.Host("old").Dial(t.Context(), s.Machine(0).PeerAddr))
			if err := hello.Introduce(conn, "n0"); err == nil || !strings.Contains(err.Error(), refusal) {
				t.Errorf("as %s: %v", as, err)
			}
			_ = conn.Close()
		}
		s.Put(0, "k", "v")
		if !s.Logged(refusal) || s.State(0).Layout() != before.Layout() {
			t.Fatal("the refusal was not logged, or has changed the cluster")
		}
	})
}

func TestAJoinerPassesOnTheRefusalOfANodeOfProtocolVersionOne(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		const addr, refusal = "127.0.9.9:8099", "speaks protocol versions 1 to 1, not 2 to 2; upgrade the older node"
		listener := must(s.Net.Host("old").Listen(addr))
		defer func() { _ = listener.Close() }()
		answer := transport.AppendFrame([]byte("kvd\r\n"), codec.Append(nil, struct {
			Version int    `msgpack:"version"`
			Refusal string `msgpack:"refusal"`
		}{1, refusal}))
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				if _, err := transport.ReadHello(conn); err == nil {
					_, _ = conn.Write(answer)
				}
				_ = conn.Close()
			}
		}()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		joiner := s.NewMachine()
		if s.TryStart(ctx, joiner, func(n *node.Settings) { n.Join = []string{addr} }) == nil || !s.Logged(addr+" "+refusal) {
			t.Fatal("the joiner did not say why it cannot join")
		}
		// Its directory is still fit to join another cluster.
		s.Start(joiner)
		s.WaitSettled()
	})
}
