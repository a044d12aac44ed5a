// Package protocols runs one table of cases through every way in to a real cluster:
// HTTP's routes for single keys, a batch, a node's own client, and Protocol Buffers.
// A new protocol adds itself to newProtocols, and a new rule adds a case.
package protocols
