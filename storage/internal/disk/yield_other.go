//go:build !linux

package disk

// YieldProcessor does nothing on this system.
func YieldProcessor() {}
