package load

import (
	"slices"
	"sync"
	"time"
)

// samples collects latencies. Only workloads that pause use it, so it is small.
type samples struct {
	mu   sync.Mutex
	list []time.Duration
}

func (s *samples) add(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = append(s.list, d)
}

// take returns the nearest-rank percentiles and starts afresh.
func (s *samples) take() (p50, p99 time.Duration) {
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
