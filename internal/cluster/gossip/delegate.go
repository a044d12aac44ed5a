package gossip

import (
	"context"
	"encoding/binary"
	"log/slog"
	"strings"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/kvd/kvd/ring"
)

const epochSize = 8

// delegate is what memberlist calls, often with its lock held. A node's
// metadata is its advertised address, and a ping's answer is its epoch.
type delegate struct{ g *Gossip }

func (d delegate) NodeMeta(int) []byte { return []byte(d.g.cfg.Transport.Addr()) }

func (d delegate) NotifyJoin(node *memberlist.Node) {
	if n, ok := parseName(node.Name); ok {
		d.g.roster.joined(n, string(node.Meta))
	}
}

func (d delegate) NotifyLeave(node *memberlist.Node) {
	if n, ok := parseName(node.Name); ok {
		d.g.roster.left(n)
	}
}

func (d delegate) AckPayload() []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(d.g.cfg.Epoch()))
}

func (d delegate) NotifyPingComplete(node *memberlist.Node, _ time.Duration, payload []byte) {
	if n, ok := parseName(node.Name); ok && len(payload) >= epochSize {
		d.g.roster.answered(n, string(node.Meta), ring.Epoch(binary.BigEndian.Uint64(payload)))
	}
}

// A run's metadata never changes, and there are no other messages or state.

func (delegate) NotifyUpdate(*memberlist.Node)   {}
func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}

// debugLog takes memberlist's log. It falls silent at Close, because
// memberlist's suspicion timers cannot be stopped and log when they fire.
type debugLog struct {
	open context.Context
	log  *slog.Logger
}

func (l debugLog) Write(line []byte) (int, error) {
	if l.open.Err() == nil && l.log.Enabled(l.open, slog.LevelDebug) {
		l.log.Debug("memberlist", "says", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}
