//go:build !linux

package load

import "time"

// alarm is Go's own timer, since kqueue's timeout counts nanoseconds.
type alarm struct{}

func newAlarm() (*alarm, error) { return &alarm{}, nil }

func (*alarm) wait(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*alarm) close() {}
