//go:build race

package transport

import (
	"runtime"
	"unsafe"
)

// The race detector cannot see into a system call. These tell it what package syscall
// would: which memory the kernel touches, and that a send happens before its receipt.
var raceSync int64

func raceSending(b []byte) {
	runtime.RaceReadRange(unsafe.Pointer(unsafe.SliceData(b)), len(b))
	runtime.RaceReleaseMerge(unsafe.Pointer(&raceSync))
}

func raceReceived(b []byte) {
	runtime.RaceWriteRange(unsafe.Pointer(unsafe.SliceData(b)), len(b))
	runtime.RaceAcquire(unsafe.Pointer(&raceSync))
}
