package catalog

import (
	"context"
	"maps"
	"slices"
)

// Revision counts the commands that the catalog has carried out.
type Revision uint64

// Revision returns how far this copy of the catalog has come.
func (s *State) Revision() Revision {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.revision
}

// TopicAt is Topic, with the revision that it is from.
func (s *State) TopicAt(name string) (*Topic, Revision) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topics[name], s.revision
}

// Changed returns a channel that is closed at the next change.
func (s *State) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// Await returns once ready does, which it asks now and after each change.
func (s *State) Await(ctx context.Context, ready func() bool) error {
	for changed := s.Changed(); !ready(); changed = s.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Changes is what has changed since it was last asked for.
type Changes struct {
	Topics []string // made, changed or deleted, by name
	Nodes  bool
}

// Watcher gathers changes for one reader, who then need not look at every topic.
type Watcher struct {
	state  *State
	topics map[string]struct{} // guarded by state.mu, as is nodes
	nodes  bool
}

// Watch returns a Watcher of all later changes. It must be closed.
func (s *State) Watch() *Watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &Watcher{state: s, topics: map[string]struct{}{}}
	s.watchers = append(s.watchers, w)
	return w
}

// Take returns the changes so far, and forgets them.
func (w *Watcher) Take() Changes {
	w.state.mu.Lock()
	defer w.state.mu.Unlock()
	c := Changes{slices.Sorted(maps.Keys(w.topics)), w.nodes}
	w.topics, w.nodes = map[string]struct{}{}, false
	return c
}

// Close stops the gathering.
func (w *Watcher) Close() {
	w.state.mu.Lock()
	defer w.state.mu.Unlock()
	w.state.watchers = without(w.state.watchers, w)
}

// announce passes on what a command touched. The lock is held.
func (s *State) announce() {
	s.published.Store(s.access)
	for _, w := range s.watchers {
		w.nodes = w.nodes || s.touched.Nodes
		for _, name := range s.touched.Topics {
			w.topics[name] = struct{}{}
		}
	}
	s.touched, s.drafts = Changes{}, map[string]*Topic{}
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
