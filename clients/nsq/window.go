package nsq

import "slices"

// gatheringWindow is the least automatic window for handlers that respond after
// they return, since they may be waiting for several messages.
const gatheringWindow = 20

// window decides how many messages a consumer may hold.
type window struct {
	fixed     int
	isFixed   bool
	handlers  int
	gathering bool
	peak      int // the sum of the most that each node was ever allowed
}

// size gives each handler one message to work on and one at hand.
func (w *window) size() int {
	switch {
	case w.isFixed:
		return w.fixed
	case w.gathering:
		return max(2*w.handlers, gatheringWindow)
	}
	return 2 * w.handlers
}

// flood is more messages than a broker that honours RDY can have on their way,
// even counting some that have timed out.
func (w *window) flood() int { return 2*w.peak + 64 }

func (in *inbox) resize(change func(*window)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	change(&in.window)
	in.share()
}

// share divides the window among the nodes that can deliver. Each gets at least
// one, so that a small window starves none.
func (in *inbox) share() {
	size, serving, total := in.window.size(), in.survey(), 0
	for _, s := range in.sessions {
		if s.dead {
			continue
		}
		n := 0
		if i := slices.Index(serving, s); i >= 0 {
			if n = size / len(serving); i < size%len(serving) {
				n++
			}
			n = min(max(n, min(size, 1)), s.maxReady)
		}
		s.setReady(n)
		total += int(s.peakReady.Load())
	}
	in.window.peak = max(in.window.peak, total)
}

func (in *inbox) hasHandlers() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.window.handlers > 0
}

func (in *inbox) starved() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.ContainsFunc(in.sessions, func(s *session) bool {
		return !s.dead && s.open > 0 && s.open*100 >= s.ready*85
	})
}
