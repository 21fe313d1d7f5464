package daemon

import (
	"runtime"
	"slices"
)

// Memory describes the Go heap, under NSQ's names.
type Memory struct {
	HeapObjects       uint64 `json:"heap_objects"`
	HeapIdleBytes     uint64 `json:"heap_idle_bytes"`
	HeapInUseBytes    uint64 `json:"heap_in_use_bytes"`
	HeapReleasedBytes uint64 `json:"heap_released_bytes"`
	GCPauseMicros100  uint64 `json:"gc_pause_usec_100"`
	GCPauseMicros99   uint64 `json:"gc_pause_usec_99"`
	GCPauseMicros95   uint64 `json:"gc_pause_usec_95"`
	NextGCBytes       uint64 `json:"next_gc_bytes"`
	GCRuns            uint32 `json:"gc_total_runs"`
}

// ReadMemory describes the heap as it is now.
func ReadMemory() *Memory {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	pauses := m.PauseNs[:max(1, min(int(m.NumGC), len(m.PauseNs)))]
	slices.Sort(pauses)
	micros := func(percent int) uint64 { return pauses[(len(pauses)*percent+99)/100-1] / 1000 }
	return &Memory{m.HeapObjects, m.HeapIdle, m.HeapInuse, m.HeapReleased, micros(100), micros(99), micros(95), m.NextGC, m.NumGC}
}
