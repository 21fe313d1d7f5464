package launch

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func usage(pid int) (Usage, error) {
	// This is clock_getcpuclockid(3). It counts nanoseconds; /proc counts 10 ms ticks.
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &cpu); err != nil {
		return Usage{}, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	u := Usage{CPU: time.Duration(cpu.Nano())}
	for field, bytes := range map[string]*int64{"VmHWM:": &u.PeakBytes, "RssAnon:": &u.AnonBytes} {
		_, kib, _ := strings.Cut(string(status), field)
		if _, err := fmt.Sscan(kib, bytes); err != nil {
			return Usage{}, fmt.Errorf("read the memory of process %d: %s %w", pid, field, err)
		}
		*bytes <<= 10
	}
	return u, nil
}

// InMemory reports whether dir is on a file system where fsync costs nothing.
func InMemory(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.TMPFS_MAGIC
}
