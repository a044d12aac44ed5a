// Package protobuf tests, against real nodes, what is particular to the Protocol Buffers
// API: its frames, limits, retries and texts. The rules that it shares with the other
// protocols are in test/protocols, and its security in test/secure.
package protobuf
