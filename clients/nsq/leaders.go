package nsq

import (
	"cmp"
	"slices"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// reroute takes a route that s pushed, and reports whether none is newer.
func (in *inbox) reroute(s *session, route *wire.Route) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	old := s.route
	if old != nil && old.ID.Topic() == route.ID.Topic() && route.Revision < old.Revision {
		return false
	}
	s.route = route
	in.share()
	for _, other := range in.sessions {
		other.expectRepeats()
		for _, h := range slices.Clone(other.held) {
			partition := h.ids.First.Partition()
			if other.isDeposed(partition) || other == s && leaderChanged(old, route, partition) {
				in.abandon(h.parcel)
			}
		}
	}
	in.sweep()
	return route.Revision >= in.bestInformed().route.Revision
}

func leaderChanged(old, route *wire.Route, p message.Partition) bool {
	return old != nil && int(p) < min(len(old.Leaders), len(route.Leaders)) && old.Leaders[p] != route.Leaders[p]
}

// withdraw takes the node's word that what s holds of a partition is no longer in flight.
func (in *inbox) withdraw(s *session, partition message.Partition) {
	in.mu.Lock()
	defer in.mu.Unlock()
	s.expectRepeats()
	for _, h := range slices.Clone(s.held) {
		if h.ids.First.Partition() == partition {
			in.abandon(h.parcel)
		}
	}
	in.sweep()
}

// abandon drops waiting messages that the broker has taken back: someone else
// may have moved their keys on. It sends no REQ, which could release a later
// delivery that a handler goes on to run. A sweep must follow.
func (in *inbox) abandon(p *parcel) {
	p.orphaned = true
	for i := range p.messages {
		if m := &p.messages[i]; m.phase == waiting {
			in.drop(m)
		}
	}
}

// bestInformed returns the live session with the newest route, if any has one.
func (in *inbox) bestInformed() (best *session) {
	for _, s := range in.sessions {
		if !s.dead && s.route != nil && (best == nil || s.route.Revision > best.route.Revision) {
			best = s
		}
	}
	return best
}

// survey notes which sessions have been deposed, and returns those that can
// deliver. A node may have been dialled by another name than routes give it,
// so its own word counts until it is shown to be wrong.
func (in *inbox) survey() []*session {
	live := slices.DeleteFunc(slices.Clone(in.sessions), func(s *session) bool { return s.dead })
	best := in.bestInformed()
	if best == nil {
		return live
	}
	reached := make([]bool, len(best.route.Leaders))
	leads := map[*session]bool{}
	for _, s := range live {
		leads[s] = s.route == nil || s.compare(best, reached)
	}
	forwarding := slices.Contains(reached, false)
	return slices.DeleteFunc(live, func(s *session) bool { return !leads[s] && (!forwarding || s.isDown(best)) })
}

// compare sets s.deposed from the newest route, marks the partitions that s
// surely leads, and reports whether it may lead any.
func (s *session) compare(best *session, reached []bool) (leads bool) {
	own, behind := s.route, s.route.Revision < best.route.Revision
	s.deposed = make([]bool, len(reached))
	for i, leader := range best.route.Leaders {
		leader = cmp.Or(leader, best.address)
		claims := i < len(own.Leaders) && own.Leaders[i] == ""
		switch {
		case leader == s.address || claims && !behind:
			leads, reached[i] = true, true
		case claims && slices.Contains(own.Nodes, leader):
			s.deposed[i] = true
		case claims:
			leads = true
		}
	}
	return leads
}

// isDown reports whether the newest route has left the session's node out.
func (s *session) isDown(best *session) bool {
	return s.route.Revision < best.route.Revision && len(best.route.Nodes) < len(s.route.Nodes) &&
		!slices.Contains(best.route.Nodes, s.address)
}

// isDeposed reports whether the node still thinks that it leads p, but does not.
// A node that is elected again says so before it sends a run.
func (s *session) isDeposed(p message.Partition) bool { return int(p) < len(s.deposed) && s.deposed[p] }
