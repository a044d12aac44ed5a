package api

import "time"

// BucketCounts is the answer of /admin/buckets. Its figures are those of one copy of the data.
type BucketCounts struct {
	Buckets []BucketCount `json:"buckets"`
	// Total is over Buckets. If only the largest were asked for, it includes the others.
	Total        BucketTotal `json:"total"`
	Continuation string      `json:"continuation,omitempty"`

	Replicas   int `json:"replicas"`
	Partitions int `json:"partitions"`
	// MissingPartitions are left out of the figures, because no owner could count them.
	MissingPartitions int `json:"missing_partitions"`
	// UnsurePartitions were counted by an owner that may lack some writes.
	UnsurePartitions int `json:"unsure_partitions"`
}

// A Count says how much is stored.
type Count struct {
	// Keys hold a value. One that has expired counts until a sweep forgets it.
	Keys int64 `json:"keys"`
	// Bytes is the size of the names, and of all siblings' values and metadata, before compression.
	Bytes int64 `json:"bytes"`
	// Expiring is how many of Keys have only values that expire.
	Expiring int64 `json:"expiring"`
	// Tombstones are the deleted keys that a sweep has yet to forget.
	Tombstones int64 `json:"tombstones"`
}

// Plus returns the sum of two counts.
func (c Count) Plus(o Count) Count {
	return Count{c.Keys + o.Keys, c.Bytes + o.Bytes, c.Expiring + o.Expiring, c.Tombstones + o.Tombstones}
}

// A BucketCount is what one bucket holds.
type BucketCount struct {
	Type   Bytes `json:"type"`
	Bucket Bytes `json:"bucket"`
	Count
}

// A BucketTotal is what several buckets hold.
type BucketTotal struct {
	Buckets int `json:"buckets"`
	Count
}

// Top is the answer of /admin/top: what stands out among the cluster's recent requests.
type Top struct {
	// Seconds is the time that is covered, up to now.
	Seconds float64       `json:"seconds"`
	Busiest []BusyKey     `json:"busiest"`
	Largest []LargeKey    `json:"largest"`
	Slowest []SlowRequest `json:"slowest"`
	// Silent names the members that did not answer, and whose requests are therefore left out.
	Silent []string `json:"silent"`
}

// A TopKey names what a request was for. A query has no Key, and a listing of buckets no Bucket.
type TopKey struct {
	Type   Bytes `json:"type"`
	Bucket Bytes `json:"bucket,omitempty"`
	Key    Bytes `json:"key,omitempty"`
}

// A BusyKey has had at least so many requests.
type BusyKey struct {
	TopKey
	Reads     int64   `json:"reads"`
	Writes    int64   `json:"writes"`
	PerSecond float64 `json:"per_second"`
}

// A LargeKey has had so many bytes of values and metadata read or written by one request.
type LargeKey struct {
	TopKey
	Bytes int64 `json:"bytes"`
}

// A SlowRequest is the slowest of one operation on one key.
type SlowRequest struct {
	TopKey
	// Operation is "get", "put", "delete" or "query".
	Operation    string  `json:"operation"`
	Milliseconds float64 `json:"milliseconds"`
	// At is when it began, on the Node that the client reached.
	At      time.Time `json:"at"`
	Node    string    `json:"node"`
	Request string    `json:"request"`
	// Failed says that the cluster could not serve it.
	Failed bool `json:"failed"`
}
