package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// ballast is never touched, so it takes no memory. It counts as live heap.
var ballast []byte

// tuneRuntime suits Go's defaults to a broker, where the operator has not set them.
func tuneRuntime() {
	if os.Getenv("GOMAXPROCS") == "" {
		// A sync holds its scheduler slot for most of the time that it blocks.
		const spareSlots = 2
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareSlots)
	}
	if os.Getenv("GOGC") == "" {
		// Batches pass through a small heap at hundreds of megabytes a second.
		// This leaves 5 MB for garbage and a fifth of what is live, where the
		// default collects too often when little is and doubles memory when much is.
		ballast = make([]byte, 25<<20)
		debug.SetGCPercent(20)
		runtime.KeepAlive(ballast)
	}
	// Collect harder rather than be killed. The rest of a cgroup's cap is for the
	// kernel's buffers. It fails where there are no cgroups, and so no cap.
	_, _ = memlimit.Set(memlimit.WithRatio(0.75))
}
