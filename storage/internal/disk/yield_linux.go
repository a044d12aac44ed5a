package disk

import "golang.org/x/sys/unix"

// YieldProcessor lets other threads that wait for this core run first.
func YieldProcessor() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
