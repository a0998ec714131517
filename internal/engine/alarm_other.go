//go:build !linux

package engine

import "time"

// alarm wakes a loop on time.
type alarm struct{ timer *time.Timer }

func newAlarm(ring func()) (*alarm, error) { return &alarm{time.AfterFunc(time.Hour, ring)}, nil }

func (a *alarm) set(d time.Duration) { a.timer.Reset(d) }

func (a *alarm) close() {
	if a != nil {
		a.timer.Stop()
	}
}
