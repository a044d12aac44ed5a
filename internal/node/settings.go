package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/ring"
)

// Settings is kvd.Config, field for field; they are described there.
type Settings struct {
	DataDir            string
	Name               string
	HTTPAddr, PeerAddr string
	Advertise          string
	PBAddr             string
	Credentials        string
	Insecure           bool
	Join               []string
	Replace            string
	Zone               string
	Weight             int

	Replicas, Partitions int
	RetryWindow          time.Duration
	SweepInterval        time.Duration

	MaxValueBytes   int64
	MaxSiblings     int
	MaxSiblingBytes int64
	MaxHintBytes    int64
	TransferRate    int64

	LowMemory bool
	Logger    *slog.Logger
}

// The defaults of the settings that have a fixed one.
const (
	DefaultReplicas        = 3
	DefaultPartitions      = 256
	DefaultRetryWindow     = time.Hour
	DefaultSweepInterval   = 5 * time.Minute
	DefaultMaxValueBytes   = 16 << 20
	DefaultMaxSiblings     = 100
	DefaultMaxSiblingBytes = 64 << 20
	DefaultMaxHintBytes    = 1 << 30

	anyLoopbackPort = "127.0.0.1:0"
)

// What a key may hold must fit in a frame and in a record, even when several
// owners have each filled it and their copies merge.
const (
	largestValueLimit   = 128 << 20
	largestSiblingLimit = 1000
)

// ErrSettings wraps every error that is due to a bad setting.
var ErrSettings = errors.New("bad setting")

func (s Settings) withDefaults() Settings {
	s.HTTPAddr, s.PeerAddr = cmp.Or(s.HTTPAddr, anyLoopbackPort), cmp.Or(s.PeerAddr, anyLoopbackPort)
	s.Replicas, s.Partitions = cmp.Or(s.Replicas, DefaultReplicas), cmp.Or(s.Partitions, DefaultPartitions)
	s.RetryWindow, s.SweepInterval = cmp.Or(s.RetryWindow, DefaultRetryWindow), cmp.Or(s.SweepInterval, DefaultSweepInterval)
	s.MaxValueBytes, s.MaxHintBytes = cmp.Or(s.MaxValueBytes, DefaultMaxValueBytes), cmp.Or(s.MaxHintBytes, DefaultMaxHintBytes)
	s.MaxSiblings, s.MaxSiblingBytes = cmp.Or(s.MaxSiblings, DefaultMaxSiblings), cmp.Or(s.MaxSiblingBytes, DefaultMaxSiblingBytes)
	s.Logger = cmp.Or(s.Logger, slog.Default())
	return s
}

// validate expects the defaults to be filled in.
func (s Settings) validate() error {
	problems := []error{
		ring.Member{Name: cmp.Or(s.Name, "unnamed"), Zone: s.Zone, Weight: cmp.Or(s.Weight, 1)}.Validate(),
		within("replicas", s.Replicas, ring.MaxReplicas),
		within("partitions", s.Partitions, ring.MaxPartitions),
		within("the value limit", s.MaxValueBytes, largestValueLimit),
		within("the limit on siblings", s.MaxSiblings, largestSiblingLimit),
		within("the limit on siblings' bytes", s.MaxSiblingBytes, largestValueLimit),
	}
	for _, addr := range append(s.ownAddrs(), s.Join...) {
		problems = append(problems, lifecycle.CheckAddr(addr))
	}
	if s.DataDir == "" {
		problems = append(problems, errors.New("a data directory is required"))
	}
	if s.RetryWindow < 0 || s.SweepInterval < 0 || s.MaxHintBytes < 0 || s.TransferRate < 0 {
		problems = append(problems, errors.New("no duration, size or rate may be negative"))
	}
	if s.Replace != "" && len(s.Join) == 0 {
		problems = append(problems, errors.New("to replace a member, also name a peer to join"))
	}
	if err := cmp.Or(problems...); err != nil {
		return fmt.Errorf("%w: %w", ErrSettings, err)
	}
	return nil
}

// ownAddrs returns those of the node's addresses that are set.
func (s Settings) ownAddrs() []string {
	return slices.DeleteFunc([]string{s.HTTPAddr, s.PeerAddr, s.Advertise, s.PBAddr}, func(addr string) bool { return addr == "" })
}

func within[N int | int64](what string, n, most N) error {
	if n < 1 || n > most {
		return fmt.Errorf("%s must be from 1 to %d, not %d", what, most, n)
	}
	return nil
}

// hasFixedAddr reports whether the peer address was chosen, and so may be one that a member has had before.
func (s Settings) hasFixedAddr() bool {
	_, port, _ := net.SplitHostPort(cmp.Or(s.Advertise, s.PeerAddr))
	return port != "0"
}

func (s Settings) membership() lifecycle.Config {
	return lifecycle.Config{
		DataDir: s.DataDir, Name: s.Name, Zone: s.Zone, Replace: s.Replace, Advertise: s.Advertise, Join: s.Join,
		Weight: s.Weight, Partitions: s.Partitions, Replicas: s.Replicas, FixedAddr: s.hasFixedAddr(),
	}
}
