//go:build !linux

package lab

import (
	"os/exec"
	"syscall"
)

// Only Linux has a parent-death signal. Elsewhere children end with Cluster.Close or the terminal's Ctrl-C.
func dieWithParent(*exec.Cmd, syscall.Signal) {}
