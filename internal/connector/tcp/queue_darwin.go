package tcp

import "golang.org/x/sys/unix"

func unacknowledged(socket int) (int, error) {
	return unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_NWRITE)
}
