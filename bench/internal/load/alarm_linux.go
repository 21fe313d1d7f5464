package load

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm is a timerfd: it wakes Go's poller on time, where the poller's own
// timeout counts whole milliseconds.
type alarm struct {
	fd    int // File.Fd may make reads block a thread
	file  *os.File
	ticks [8]byte
}

func newAlarm() (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create timer: %w", err)
	}
	return &alarm{fd: fd, file: os.NewFile(uintptr(fd), "timer")}, nil
}

func (a *alarm) wait(d time.Duration) error {
	if err := unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return fmt.Errorf("set timer: %w", err)
	}
	_, err := a.file.Read(a.ticks[:])
	return err
}

func (a *alarm) close() { _ = a.file.Close() }
