package ring

import (
	"fmt"
	"strings"
)

const (
	maxLabelBytes = 64
	maxWeight     = 1000
)

// NodeID identifies a node for the life of its data directory. Zero means none.
type NodeID uint64

// String returns the ID as 16 hexadecimal digits.
func (id NodeID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// ClusterID identifies a cluster. Zero means none.
type ClusterID uint64

// String returns the ID as 16 hexadecimal digits.
func (id ClusterID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// Phase is how far a member is through its stay in the cluster.
type Phase uint8

const (
	// Joining is a member that receives copies, but owns none and does not vote.
	Joining Phase = iota
	// Active is a member that votes and stays.
	Active
	// Leaving is a member that still votes while it hands its copies over.
	Leaving
)

// String returns the phase's name in lower case.
func (p Phase) String() string {
	switch p {
	case Joining:
		return "joining"
	case Active:
		return "active"
	case Leaving:
		return "leaving"
	}
	return fmt.Sprintf("phase(%d)", uint8(p))
}

// Fate is how a node stopped being a member. It is zero for members and strangers.
type Fate uint8

const (
	// Left is a node that handed everything over before it went.
	Left Fate = iota + 1
	// Removed is a node that was given up, with whatever it held.
	Removed
)

// Member is a node that belongs to the cluster.
type Member struct {
	ID NodeID
	// Name is unique among the members.
	Name string
	// Zone names nodes that may fail together. The empty name is a zone like any other.
	Zone string
	// Weight is the member's share of the copies, relative to the others.
	Weight int
	// Phase is set by the transitions, which ignore it in their arguments.
	Phase Phase
}

// Validate checks what an operator chooses: the name, zone and weight.
func (m Member) Validate() error {
	switch {
	case m.Name == "" || !isLabel(m.Name):
		return fmt.Errorf("name %.80q is not valid: use 1 to %d letters, digits or . _ - @", m.Name, maxLabelBytes)
	case !isLabel(m.Zone):
		return fmt.Errorf("zone %.80q is not valid: use up to %d letters, digits or . _ - @", m.Zone, maxLabelBytes)
	case m.Weight < 1 || m.Weight > maxWeight:
		return fmt.Errorf("weight %d is not valid: use 1 to %d", m.Weight, maxWeight)
	}
	return nil
}

func isLabel(s string) bool {
	return len(s) <= maxLabelBytes && !strings.ContainsFunc(s, func(r rune) bool {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		digit := '0' <= r && r <= '9'
		return !letter && !digit && !strings.ContainsRune("._-@", r)
	})
}
