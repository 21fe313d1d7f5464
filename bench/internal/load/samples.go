package load

import (
	"slices"
	"sync"
	"time"
)

// Samples collects latencies. It keeps each, so it suits paced workloads.
type Samples struct {
	mu   sync.Mutex
	list []time.Duration
}

// Add may be called from any goroutine.
func (s *Samples) Add(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = append(s.list, d)
}

// Take returns the nearest-rank percentiles and starts afresh.
func (s *Samples) Take() (p50, p99 time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := s.list
	s.list = nil
	if len(list) == 0 {
		return 0, 0
	}
	slices.Sort(list)
	rank := func(percent int) time.Duration { return list[(len(list)*percent+99)/100-1] }
	return rank(50), rank(99)
}
