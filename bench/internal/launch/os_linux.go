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
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	if _, err := fmt.Sscan(peak, &kib); err != nil {
		return Usage{}, fmt.Errorf("read the peak memory of process %d: %w", pid, err)
	}
	return Usage{CPU: time.Duration(cpu.Nano()), PeakBytes: kib << 10}, nil
}

// InMemory reports whether dir is on a file system where fsync costs nothing.
func InMemory(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.TMPFS_MAGIC
}
