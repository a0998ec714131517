//go:build !race

package transport

import (
	"io"
	"os"
	"syscall"
	"unsafe"
)

// Direct reads and writes without telling Go's scheduler of the system call. Each ordinary call in a mostly idle
// process wakes the runtime's monitor thread, which at low load is two fifths of all context switches.
// One goroutine at a time may read, and one write. Deadlines and Close work as before.
func Direct(p Pollable) io.ReadWriter {
	raw, err := p.SyscallConn()
	if err != nil {
		return p
	}
	d := &direct{raw: raw, in: transfer{call: syscall.SYS_READ}, out: transfer{call: syscall.SYS_WRITE}}
	d.in.step, d.out.step = d.in.try, d.out.try
	return d
}

type direct struct {
	raw     syscall.RawConn
	in, out transfer
}

// transfer is one direction's call. It is kept, with its method value, so that a call allocates nothing.
type transfer struct {
	call   uintptr
	step   func(fd uintptr) bool
	buffer []byte
	moved  int
	errno  syscall.Errno
}

// The collector cannot stop a thread within such a call, so each is kept short.
const mostPerCall = 256 << 10

// try reports false if the descriptor is not ready.
func (t *transfer) try(fd uintptr) bool {
	for {
		n, _, errno := syscall.RawSyscall(t.call, fd, uintptr(unsafe.Pointer(&t.buffer[0])), uintptr(min(len(t.buffer), mostPerCall)))
		if t.moved, t.errno = int(n), errno; errno != syscall.EINTR {
			return errno != syscall.EAGAIN
		}
	}
}

func (t *transfer) result(name string, err error) (int, error) {
	if t.buffer = nil; err != nil {
		return 0, err
	} else if t.errno != 0 {
		return 0, os.NewSyscallError(name, t.errno)
	}
	return t.moved, nil
}

func (d *direct) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	d.in.buffer = p
	n, err := d.in.result("read", d.raw.Read(d.in.step))
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (d *direct) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		d.out.buffer = p[written:]
		n, err = d.out.result("write", d.raw.Write(d.out.step))
		written += n
	}
	return written, err
}
