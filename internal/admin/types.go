package admin

import (
	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/service/auth"
)

// Status describes a cluster, through one of its nodes.
type Status struct {
	Service Service `json:"service"`

	Node    string `json:"node"`
	Cluster string `json:"cluster"`
	Epoch   uint64 `json:"epoch"`
	// Settled says that no member is joining or leaving and no partition is moving.
	Settled    bool `json:"settled"`
	Replicas   int  `json:"replicas"`
	Partitions int  `json:"partitions"`

	// What this node holds.
	Keys       int64 `json:"keys"`
	Bytes      int64 `json:"bytes"`
	Hints      int64 `json:"hints"`
	Tombstones int64 `json:"tombstones"`
	Receipts   int64 `json:"receipts"`

	Requests Requests `json:"requests"`

	Members []Member `json:"members"`
	// Move is present until the cluster has settled.
	Move     *Move     `json:"move,omitempty"`
	Warnings []Warning `json:"warnings"`
}

// Service says whether reads and writes at the default quorums work through this node.
type Service struct {
	State ServiceState `json:"state"`
	// FailingShare is the share of the keys, from 0 to 1, for which they fail.
	FailingShare float64 `json:"failing_share"`
	// Text says the same to people.
	Text string `json:"text"`
}

// A ServiceState sums up a Service.
type ServiceState string

// The states, from best to worst.
const (
	Available   ServiceState = "available"
	Degraded    ServiceState = "degraded" // members are down, and every key is still served
	Partial     ServiceState = "partial"
	Unavailable ServiceState = "unavailable"
)

// Requests counts what clients have asked of this node since it started.
type Requests struct {
	Reads   int64 `json:"reads"`
	Writes  int64 `json:"writes"`
	Queries int64 `json:"queries"`
	// Failures counts those that the cluster could not serve.
	Failures int64 `json:"failures"`
}

// Member is one node of the cluster.
type Member struct {
	Name string `json:"name"`
	// State is "joining", "active" or "leaving".
	State string `json:"state"`
	Alive bool   `json:"alive"`
	// Partitions is how many the member holds a copy of.
	Partitions int    `json:"partitions"`
	ID         string `json:"id"`
	Peer       string `json:"peer"`
	Zone       string `json:"zone,omitempty"`
	Weight     int    `json:"weight"`
	// Ring has a character for each partition: the member owns it (o), is
	// receiving it (+), is handing it over (-), or has no copy (.).
	Ring string `json:"ring"`
	// Report is absent if the member is down or starting, or did not answer in time.
	Report *Report `json:"report,omitempty"`
}

// Report is what a member says of itself.
type Report struct {
	Version       string `json:"version"`
	UptimeSeconds int64  `json:"uptime_seconds"`
	DiskFreeBytes int64  `json:"disk_free_bytes"`

	// What it holds.
	Keys       int64 `json:"keys"`
	Bytes      int64 `json:"bytes"`
	Hints      int64 `json:"hints"`
	Tombstones int64 `json:"tombstones"`
	Receipts   int64 `json:"receipts"`

	// Its clients' requests in the last ten seconds. The latencies are of reads and writes, and absent if there was none.
	PerSecond  Rates   `json:"per_second"`
	P50Seconds float64 `json:"p50_seconds,omitempty"`
	P99Seconds float64 `json:"p99_seconds,omitempty"`
}

// Rates are Requests per second.
type Rates struct {
	Reads    float64 `json:"reads"`
	Writes   float64 `json:"writes"`
	Queries  float64 `json:"queries"`
	Failures float64 `json:"failures"`
}

// Move is the progress of the partitions that are changing owners.
type Move struct {
	// Copies is how many copies the new owners must complete, CopiesDone how many they have.
	Copies     int `json:"copies"`
	CopiesDone int `json:"copies_done"`
	// Bytes is how much they have received so far.
	Bytes          int64 `json:"bytes"`
	BytesPerSecond int64 `json:"bytes_per_second"`
	// SecondsLeft is an estimate, absent while there is none.
	SecondsLeft int64 `json:"seconds_left,omitempty"`
	// WaitingFor has a sentence for each thing that holds the move up.
	WaitingFor []string `json:"waiting_for"`
}

// Warning is something that an operator should know. Code is stable; Text and Advice are for people.
type Warning struct {
	Code string `json:"code"`
	// Member is the name of the one that it is about, unless it is about the whole cluster.
	Member string `json:"member,omitempty"`
	Text   string `json:"text"`
	// Advice says what to do.
	Advice string `json:"advice"`
}

// An Action is a kind of Change.
type Action string

// The actions.
const (
	Join        Action = "join"
	Leave       Action = "leave"
	Remove      Action = "remove"
	Cancel      Action = "cancel"
	SetReplicas Action = "replicas"
)

// Change asks for a change to the cluster.
type Change struct {
	Action Action `json:"-"`
	// Peer is the peer address of the cluster to Join.
	Peer string `json:"peer,omitempty"`
	// Name is the member to Leave (default: this node) or Remove.
	Name     string `json:"name,omitempty"`
	Replicas int    `json:"replicas,omitempty"`
	Force    bool   `json:"force,omitempty"`
	// DryRun only works out the Plan.
	DryRun bool `json:"dry_run,omitempty"`
}

// Plan is what a Change sets in motion. The data moves after it is returned.
type Plan struct {
	Epoch uint64 `json:"epoch"`
	// Member is the name of the node that joins, leaves or is removed.
	Member    string     `json:"member,omitempty"`
	Transfers []Transfer `json:"transfers"`
}

// Transfer is what one member sends to another.
type Transfer struct {
	From       string `json:"from"`
	To         string `json:"to"`
	Partitions int    `json:"partitions"`
	Bytes      int64  `json:"bytes"`
}

// Inspection is every owner's copy of one key.
type Inspection struct {
	// State is what the copies come to together: "value", "deleted", "expired" or "absent".
	// It is "unknown" if none shows a value, and too few could be read to rule one out.
	State     string `json:"state"`
	Partition int    `json:"partition"`
	Copies    []Copy `json:"copies"`
}

// Copy is what one owner holds of a key.
type Copy struct {
	Node string `json:"node"`
	// State is "value", "deleted", "absent", "damaged" or "no answer".
	State string `json:"state"`
	// Receiving says that the partition is still moving to this node, so its copy may be behind.
	Receiving bool `json:"receiving,omitempty"`
	// Floor and Clock are the object's clock; a dot is written "actor@time".
	Floor    string    `json:"floor,omitempty"`
	Clock    []string  `json:"clock"`
	Siblings []Sibling `json:"siblings"`
	Receipts []Receipt `json:"receipts"`
}

// Sibling describes a live write, without its value.
type Sibling struct {
	Dot       string `json:"dot"`
	Request   string `json:"request"`
	Timestamp string `json:"timestamp"`
	Tombstone bool   `json:"tombstone,omitempty"`
	Bytes     int    `json:"bytes"`
}

// Receipt is an owner's record that a request has been given a dot.
type Receipt struct {
	Request string `json:"request"`
	Dot     string `json:"dot"`
}

// Tokens lists the cluster's tokens by name, without their secrets.
type Tokens struct {
	Tokens     []auth.Token `json:"tokens"`
	OldSecrets []OldSecret  `json:"old_secrets,omitempty"`
}

// NewToken is the only sight of a token's secret.
type NewToken struct {
	Secret string `json:"secret"`
}

// A Refusal is an error that repeating the request will not cure.
type Refusal = lifecycle.Refusal
