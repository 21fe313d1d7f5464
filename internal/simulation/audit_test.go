package simulation

import (
	"fmt"
	"slices"

	"example.com/strand/internal/segment"
)

// unsettled returns something that a healed cluster has yet to put right.
func (w *world) unsettled() string {
	for _, n := range w.nodes {
		if known, _ := w.catalog.Node(n.id); n.process == nil || n.process.stopping || known.Life != n.lives || known.Down {
			return fmt.Sprintf("node %d is not up", n.id)
		}
	}
	if why := w.firstAmiss((*shard).unsettled); why != "" {
		return why
	}
	for _, n := range w.notes {
		if n.batch == nil || !n.batch.answered {
			return fmt.Sprintf("%v is not confirmed", n)
		}
		for c, ch := range n.topic.spec.Channels {
			if (w.awake || !n.sleeps(c)) && !slices.ContainsFunc(n.fates[c].logged, func(e *entry) bool {
				return slices.ContainsFunc(n.topic.shards, func(s *shard) bool { return s.logs[s.placement().Leader].holds(e) })
			}) {
				return fmt.Sprintf("%v is not finished on channel %s", n, ch.Name)
			}
		}
	}
	return w.firstAmiss((*shard).unsettledDelays)
}

func (w *world) firstAmiss(amiss func(*shard) string) string {
	for _, t := range w.topics {
		for _, s := range t.shards {
			if why := amiss(s); why != "" {
				return fmt.Sprintf("%s %s: %+v", s.dir, why, *s.placement())
			}
		}
	}
	return ""
}

// unsettledDelays holds each index, and what the leader counts, against the log.
func (s *shard) unsettledDelays() string {
	p := s.placement()
	for _, id := range p.Replicas {
		if why := s.unsettledIndex(s.w.node(id)); why != "" {
			return why
		}
	}
	stats := s.w.node(p.Leader).process.replicas[s].Stats()
	for _, ch := range s.topic.spec.Channels {
		c, runs := stats.Channels[ch.ID]
		if !runs || c.Depth > 0 || c.InFlight != 0 || c.Finishing != 0 || c.LostDelayed != 0 || s.w.awake && c.Deferred != 0 {
			return fmt.Sprintf("has nothing left to do on channel %s, and counts %+v", ch.Name, c)
		}
	}
	return ""
}

func (s *shard) unsettled() string {
	p := s.placement()
	switch {
	case !p.Writable():
		return "takes no publishes"
	case len(p.Moves) > 0 || len(p.InSync) != s.topic.spec.Replicas || len(p.Replicas) != len(p.InSync):
		return "does not have its replicas in sync"
	}
	for _, id := range p.Replicas {
		r := s.w.node(id).process.replicas[s]
		switch {
		case r == nil || r.placement().Version != p.Version:
			return fmt.Sprintf("is not known to node %d as it is", id)
		case s.logs[id] != s.logs[p.Leader]:
			return fmt.Sprintf("ends with %v on node %d, and with %v on its leader", s.logs[id].entryID, id, s.logs[p.Leader].entryID)
		}
		if err := r.Stats().Err; err != nil {
			return fmt.Sprintf("has node %d complaining (%v)", id, err)
		}
	}
	if s.victim != 0 && p.Holds(s.victim) {
		if err := s.verify(s.w.node(s.victim)); err != nil {
			return fmt.Sprintf("is still damaged on node %d (%v)", s.victim, err)
		}
	}
	return ""
}

// verify reads all of a replica's files, as a power cut would leave them.
func (s *shard) verify(n *node) error {
	var found inspection
	log, err := segment.Open(n.disk.Crash(0), s.dir, segment.Options{}, &found)
	if err != nil {
		return err
	}
	for next := log.Extent().First; found.err == nil && next <= log.Tip().Index; {
		next, _, _, found.err = log.Verify(next, segment.Hint{}, 1<<16)
	}
	if found.err == nil && log.Tip().Index < s.logs[n.id].index {
		return fmt.Errorf("it ends at entry %d", log.Tip().Index)
	}
	return found.err
}

type inspection struct{ err error }

func (*inspection) Restore([]byte) error        { return nil }
func (*inspection) Replay(*segment.Entry) error { return nil }
func (i *inspection) Damaged(d *segment.Damage) { i.err = d }

// audit checks that the final logs hold each message once, where it was confirmed.
func (w *world) audit() {
	if w.failure != nil {
		return
	}
	found := make([]*entry, len(w.notes))
	for _, t := range w.topics {
		for _, s := range t.shards {
			for e := s.logs[s.placement().Leader]; e != nil; e = e.before {
				for _, n := range e.notes {
					if found[n.id] != nil {
						s.fail("%v is stored twice", n)
					}
					found[n.id] = e
				}
			}
		}
	}
	for _, n := range w.notes {
		if found[n.id] != n.batch.stored {
			w.fail(safety, "%v is not where it was confirmed", n)
		}
	}
}
