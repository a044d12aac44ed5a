package service

import "github.com/kvd/kvd/object"

// A Preflist says where a key's copies go at the moment, as this node sees it.
type Preflist struct {
	Partition int
	// Owners names the key's owners that seem up: those of both sets during a move.
	Owners []string
	// Fallbacks names the nodes that keep hints for the other owners.
	Fallbacks []string
}

// Preflist locates a key, which need not exist. It asks no other node.
func (r *Request) Preflist(key object.Key) (Preflist, error) {
	key.Type = storedType(key.Type)
	if err := key.Validate(); err != nil {
		return Preflist{}, badInput("%v", err)
	}
	if err := r.caller.Authorize(ReadHere, key); err != nil {
		return Preflist{}, err
	}
	if err := r.service.CheckType(key.Type); err != nil {
		return Preflist{}, err
	}
	partition, owners, fallbacks := r.service.cfg.Cluster.Locate(key)
	return Preflist{Partition: int(partition), Owners: owners, Fallbacks: fallbacks}, nil
}
