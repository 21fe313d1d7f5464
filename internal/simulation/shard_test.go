package simulation

import (
	"fmt"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/replication"
	"example.com/strand/internal/segment"
)

// shard is the truth about one partition, against which its replicas are checked.
type shard struct {
	w      *world
	topic  *topic
	number message.Partition
	dir    string

	root    *entry // the empty log
	entries map[entryID]*entry
	logs    [mostNodes + 1]*entry // what each node has synced
	// resetting is set between one log and the next. A replica cannot lead then, and knows it.
	resetting [mostNodes + 1]bool
	rebuilt   nodeSet                 // at any time
	trimmed   bool                    // a replica has deleted a segment
	latest    [mostNodes + 1]*replica // on each node, closed or not

	confirmed, committed *entry // the latest of each
	leaders              map[segment.Epoch]catalog.NodeID
	begun                segment.Epoch             // the latest in which a leader has started
	rewinds              []segment.Epoch           // whose leaders may lack what was committed but not confirmed
	voters               map[segment.Epoch]nodeSet // whose votes were counted
	fences               map[fence]segment.Index

	// victim is the node whose replica was damaged last.
	victim  catalog.NodeID
	badFile string                  // unless it has been deleted
	lost    [mostNodes + 1][]*entry // the logs that each node had when they were damaged

	// unvouched is the replicas that were damaged or rebuilt, and have since neither led nor acknowledged anything.
	unvouched nodeSet
	oldIndex  [mostNodes + 1][]byte
	stale     bool // an old index was put back, whose due times may be out of date
	orders    []*order
}

// fence is a node's vote in the epoch after this one.
type fence struct {
	node  catalog.NodeID
	epoch segment.Epoch
}

func (t *topic) addShard() {
	root := &entry{shelf: shelf{}}
	s := &shard{
		w: t.w, topic: t, number: message.Partition(len(t.shards)), dir: fmt.Sprintf("%s/%d", t.name, len(t.shards)),
		root: root, confirmed: root, committed: root, entries: map[entryID]*entry{{}: root},
		leaders: map[segment.Epoch]catalog.NodeID{}, voters: map[segment.Epoch]nodeSet{}, fences: map[fence]segment.Index{},
	}
	for id := range s.logs {
		s.logs[id] = root
	}
	t.shards, t.w.shards[s.dir] = append(t.shards, s), s
}

func (s *shard) placement() *catalog.Placement { return &s.topic.spec.Partitions[s.number] }

func (s *shard) fail(format string, args ...any) {
	s.w.fail(safety, "%s: %s", s.dir, fmt.Sprintf(format, args...))
}

// has reports whether a node has e on its disk, or had until that was damaged.
func (s *shard) has(id catalog.NodeID, e *entry) bool {
	return s.logs[id].holds(e) || slices.ContainsFunc(s.lost[id], func(log *entry) bool { return log.holds(e) })
}

func (s *shard) setLog(id catalog.NodeID, log *entry) {
	if s.w.story != nil && log != s.logs[id] {
		s.w.tell("%s node %d has synced %v", s.dir, id, log.entryID)
	}
	s.logs[id], s.resetting[id] = log, false
	for e := log; e != nil && !e.syncedBy.has(id); e = e.before {
		e.syncedBy |= 1 << id
	}
	s.checkMembers()
}

// checkMembers checks that whoever may lead has every confirmed message. A member
// that is being rebuilt may not lead, as its vote would show.
func (s *shard) checkMembers() {
	p := s.placement()
	for _, members := range [][]catalog.NodeID{p.InSync, p.Eligible} {
		for _, id := range members {
			if !s.has(id, s.confirmed) && !s.resetting[id] && (!s.rebuilt.has(id) || s.logs[id].index >= p.Confirmed) {
				s.fail("node %d is a member, and its log %v lacks the confirmed entry %v", id, s.logs[id].entryID, s.confirmed.entryID)
			}
		}
	}
}

// affordsLoss reports whether a replica can be damaged with no promise at stake:
// the last victim is mended, and two copies are needed for a confirm.
func (s *shard) affordsLoss(id catalog.NodeID) bool {
	p := s.placement()
	if v := s.victim; v != 0 && p.Holds(v) {
		had := s.lost[v][len(s.lost[v])-1]
		if s.badFile != "" || s.unvouched.has(v) || !s.logs[v].holds(s.committed) || s.committed.index <= had.index {
			return false
		}
	}
	// One that is alone in sync may hold the only record that deleted messages were finished.
	if slices.Equal(p.InSync, []catalog.NodeID{id}) && s.trimmed {
		return false
	}
	return p.MinInSync > 1 && slices.ContainsFunc(p.Members(), func(other catalog.NodeID) bool {
		return other != id && s.logs[other].holds(s.confirmed)
	})
}

func (s *shard) spoiled(id catalog.NodeID, file string, left *entry) {
	s.victim, s.badFile, s.lost[id], s.logs[id] = id, file, append(s.lost[id], s.logs[id]), left
	s.unvouched |= 1 << id
}

func (s *shard) voted(c catalog.CastVote) {
	at := fence{c.Vote.Node, c.Epoch - 1}
	s.checkAlarm(at.node, c.Vote.Damaged)
	if _, again := s.fences[at]; !again && !c.Vote.Damaged && s.lost[at.node] == nil {
		s.fences[at] = c.Vote.Last
	}
}

// checkAlarm checks that a replica calls itself damaged only with cause, since it then may not lead.
// A rewind is one: it can bring back messages that have left the index.
func (s *shard) checkAlarm(id catalog.NodeID, damaged bool) {
	if damaged && s.lost[id] == nil && !s.unvouched.has(id) && s.placement().Rewound == 0 {
		s.fail("node %d says that it is damaged, and nothing has harmed it", id)
	}
}

// checkLeader checks a replica that has just begun to lead.
func (s *shard) checkLeader(r *replica) {
	p, log := r.placement(), s.logs[r.p.id]
	if other, ok := s.leaders[p.Epoch]; ok {
		s.fail("node %d leads in epoch %d, as node %d did before", r.p.id, p.Epoch, other)
	}
	s.w.tell("%s node %d leads in epoch %d from %v", s.dir, r.p.id, p.Epoch, log.entryID)
	if s.leaders[p.Epoch] = r.p.id; p.Epoch < s.begun {
		if p.Rewound != 0 && !slices.Contains(s.rewinds, p.Rewound) { // it heard of its election only after the next
			s.rewinds = append(s.rewinds, p.Rewound)
		}
		return
	}
	// A member that was alone in sync can lose what it alone committed.
	missing := s.missing(r.p.id)
	lostItsOwn := len(p.InSync) == 1 && len(missing) > 0
	if p.Rewound > s.begun || lostItsOwn {
		s.rewinds, s.committed = append(s.rewinds, p.Epoch), s.committed.shared(log)
	}
	switch s.begun = p.Epoch; {
	case lostItsOwn && s.voters[p.Epoch] == 1<<r.p.id && log.index >= p.Confirmed && slices.ContainsFunc(missing, (*entry).copied):
		s.w.totals[unprovable]++
		s.w.fail(nothing, "%s: node %d was cut short above the index that the catalog knows, and no other member voted", s.dir, r.p.id)
	case !log.holds(s.confirmed):
		s.fail("node %d leads with the log %v, which lacks the confirmed entry %v", r.p.id, log.entryID, s.confirmed.entryID)
	case !log.holds(s.committed):
		s.fail("node %d leads with the log %v, which lacks the committed entry %v", r.p.id, log.entryID, s.committed.entryID)
	default:
		s.checkStock(r.p.node, "leads", "")
	}
}

// missing returns the entries that damage took from the end of a node's log, if
// it has been given none since.
func (s *shard) missing(id catalog.NodeID) (entries []*entry) {
	for _, e := range s.lost[id] {
		for ; e != s.logs[id] && e.holds(s.logs[id]); e = e.before {
			entries = append(entries, e)
		}
	}
	return entries
}

// rewoundIn reports whether a rewind came after one epoch, and no later than another.
func (s *shard) rewoundIn(after, upTo segment.Epoch) bool {
	return slices.ContainsFunc(s.rewinds, func(e segment.Epoch) bool { return after < e && e <= upTo })
}

// checkSent checks what a message says of its sender's log.
func (s *shard) checkSent(p *process, m *replication.Message) {
	switch log := s.logs[p.id]; {
	case m.Kind == replication.Hello:
		s.checkAlarm(p.id, m.Damaged)
	case m.Kind == replication.Restock && len(m.Page) > 0:
		s.w.totals[restocks]++
	case m.Kind != replication.Ack && m.Kind != replication.Append:
	case m.Index > log.index:
		s.fail("node %d vouches for entry %d, and has synced only %d", p.id, m.Index, log.index)
	case m.Kind == replication.Append:
		s.checkCommit(s.latest[p.id], m.Epoch, log.at(m.Index))
	case m.Index > 0 && s.unvouched.has(p.id):
		s.checkStock(p.node, "vouches for its log", "")
	}
}

// checkCommit checks a leader's claim that e is committed.
func (s *shard) checkCommit(r *replica, epoch segment.Epoch, e *entry) {
	if e.epoch == epoch && r.placement().Epoch == epoch {
		for _, id := range r.placement().InSync {
			if !e.syncedBy.has(id) {
				s.fail("node %d commits entry %v, which node %d of its in-sync set has not synced", r.p.id, e.entryID, id)
			}
			if last, voted := s.fences[fence{id, epoch}]; voted && e.index > last {
				s.fail("node %d commits entry %v, though node %d had voted to end that epoch at entry %d", r.p.id, e.entryID, id, last)
			}
		}
	}
	switch {
	case s.rewoundIn(epoch, s.begun), s.committed.holds(e):
	case !e.holds(s.committed):
		s.fail("node %d commits entry %v, which is not in one log with the committed entry %v", r.p.id, e.entryID, s.committed.entryID)
	default:
		s.committed = e
	}
}

// checkConfirm checks a leader's confirm of b, at the moment that it is given.
func (s *shard) checkConfirm(r *replica, epoch segment.Epoch, b *batch, receipt message.Receipt) {
	e := s.logs[r.p.id].batchAt(receipt.ID.Offset())
	switch {
	case e == nil || e.offset != receipt.ID.Offset() || !slices.Equal(e.notes, b.notes):
		s.fail("node %d confirms offset %d, where it has not synced that batch", r.p.id, receipt.ID.Offset())
		return
	case b.stored != nil && b.stored != e:
		s.fail("a batch that was confirmed as entry %v is now confirmed as %v", b.stored.entryID, e.entryID)
	case e.syncedBy.size() < r.placement().MinInSync:
		s.fail("node %d confirms entry %v, which too few have synced", r.p.id, e.entryID)
	case e.holds(s.confirmed):
		s.confirmed = e
	case !s.confirmed.holds(e):
		s.fail("entries %v and %v are both confirmed, and not in one log", e.entryID, s.confirmed.entryID)
	}
	b.stored = e
	s.checkCommit(r, epoch, e)
	s.checkMembers()
}
