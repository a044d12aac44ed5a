// Package secure tests what docs/security.md promises, on real nodes that listen on loopback.
package secure
