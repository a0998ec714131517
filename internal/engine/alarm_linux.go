package engine

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/thalweg-io/thalweg/internal/transport"
)

// alarm wakes a loop on time. Go's own timers are a millisecond late on Linux in an idle process,
// which would be most of a paced tuple's latency.
type alarm struct {
	fd   int
	file *os.File
}

func newAlarm(ring func()) (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("cannot make a timer: %w", err)
	}
	a := &alarm{fd, os.NewFile(uintptr(fd), "alarm")}
	go func() {
		timer := transport.Direct(a.file)
		for expirations := make([]byte, 8); ; ring() {
			if _, err := timer.Read(expirations); err != nil {
				return
			}
		}
	}()
	return a, nil
}

func (a *alarm) set(d time.Duration) {
	// This fails only for a closed descriptor or a negative time.
	_ = unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
}

func (a *alarm) close() {
	if a != nil {
		_ = a.file.Close()
	}
}
