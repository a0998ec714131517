package tcp

import "golang.org/x/sys/unix"

func unacknowledged(socket int) (int, error) { return unix.IoctlGetInt(socket, unix.SIOCOUTQ) }
