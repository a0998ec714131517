package state

import "golang.org/x/sys/unix"

// A large allocation starts on a page. Advice that the kernel does not take costs only speed.
func adviseHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
