// Package protocols runs one table of cases through every way in to a real cluster:
// HTTP's routes for single keys, a batch, and a node's own client. A new protocol
// adds itself to newProtocols, and a new rule adds a case.
package protocols
