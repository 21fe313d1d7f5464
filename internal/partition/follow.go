package partition

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/replication"
	"example.com/strand/internal/segment"
)

// errWatermark is not segment.ErrNoSpace, since no write found the disk full.
var errWatermark = errors.New("the disk is at its watermark")

// following is a follower's session, as whoever holds workMu knows it.
type following struct {
	goal   segment.Index          // where the leader's log ended when it began
	commit segment.Index          // as the leader has told it
	quiet  int                    // calls of Maintain since the last write
	held   []*replication.Message // Appends whose entries are yet to be committed
	// restocking says that the log was rebuilt, and the delayed index is still on its way.
	restocking bool
}

// Receive takes a message from the replica on another node.
func (r *Replica) Receive(from catalog.NodeID, m *replication.Message) {
	if p := r.leader.Load(); p != nil {
		p.receive(from, m)
	}
	if m.Kind == replication.Hello || m.Kind == replication.Ack || m.Kind == replication.Bye {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch placement := &r.topic.Partitions[r.number]; {
	case r.closed || !r.follower.Placed():
		return
	case r.follower.Outdates(m):
		r.env.Send(from, &replication.Message{Kind: replication.Bye, Topic: m.Topic, Partition: m.Partition, Epoch: placement.Epoch})
		return
	case m.Kind == replication.Probe:
		r.greet = r.greet || m.Epoch == placement.Epoch // otherwise it greets once it hears of that epoch
	case r.follower.Admits(m):
		r.inbox = append(r.inbox, m)
	}
	if !r.working && (r.greet || len(r.inbox) > 0) {
		r.working = true
		r.env.Go(r.work)
	}
}

// LinkChanged says that the link to a node has come up or gone.
func (r *Replica) LinkChanged(node catalog.NodeID, linked bool) {
	if p := r.leader.Load(); p != nil {
		p.linkChanged(node, linked)
	}
}

// work is the follower's group commit: whatever arrives during one sync goes into the next.
func (r *Replica) work() {
	var inbox []*replication.Message
	for {
		r.workMu.Lock()
		r.mu.Lock()
		clear(inbox)
		greet, topic := r.greet, r.topic
		inbox, r.inbox = r.inbox, inbox[:0]
		r.working = !r.closed && (greet || len(inbox) > 0)
		working := r.working
		r.mu.Unlock()
		if working && greet {
			r.sayHello()
		} else if working {
			r.obey(topic, inbox)
		}
		if r.workMu.Unlock(); !working {
			return
		}
	}
}

// sayHello begins a session with the leader. All that it reports is synced.
func (r *Replica) sayHello() {
	r.mu.Lock()
	topic, session := r.topic, replication.Session(r.env.sessions.Add(1))
	r.follower.SetSession(session)
	r.greet, r.inbox = false, nil
	r.mu.Unlock()
	placement := &topic.Partitions[r.number]
	if placement.Electing || placement.Leader == r.env.Node || r.leader.Load() != nil {
		return
	}
	hello := replication.Message{Kind: replication.Hello, Topic: topic.ID, Partition: r.number, Epoch: placement.Epoch, Session: session}
	hello.Life, hello.Version = r.env.Life, placement.Version
	switch err := r.open(topic); {
	case err == nil:
		hello.Log, hello.Damaged = r.journal.outline(), len(r.journal.damage) > 0
	case errors.Is(err, segment.ErrUnreadable):
		hello.Damaged = true
	default:
		return
	}
	r.env.Send(placement.Leader, &hello)
}

// obey carries out messages of one session, and answers them.
func (r *Replica) obey(topic *catalog.Topic, inbox []*replication.Message) {
	first, placement := inbox[0], &topic.Partitions[r.number]
	answer := replication.Message{Kind: replication.Ack, Topic: first.Topic, Partition: first.Partition, Epoch: first.Epoch, Session: first.Session}
	var entries []segment.Entry
	var err error
	news := false
	for _, m := range inbox {
		switch news = news || m.Kind != replication.Append || len(m.Entries) > 0; {
		case err != nil:
		case m.Kind == replication.Start:
			r.following = following{goal: m.Last}
			err = r.cut(topic, m.Index)
		case m.Kind == replication.Rebuild:
			r.following, entries = following{goal: m.Last}, nil
			err = r.rebuild(topic, m.Base)
		case m.Kind == replication.Restock:
			err = r.restock(topic, m.Page)
		case entries == nil:
			r.commit, entries = m.Index, m.Entries
		default:
			r.commit, entries = m.Index, append(entries, m.Entries...)
		}
	}
	if err == nil {
		err = r.store(entries)
	}
	if err != nil || len(entries) > 0 || r.journal.last() >= r.goal {
		r.complain("cannot follow the leader; trying again", err)
	}
	if err != nil {
		r.endSession(err)
		answer.Kind, answer.Full = replication.Bye, errors.Is(err, errWatermark) || errors.Is(err, segment.ErrNoSpace)
	} else if !r.restocking {
		answer.Index = r.journal.last()
		r.recycle(inbox)
		r.proven = r.proven || answer.Index >= r.goal
	}
	if news || err != nil {
		r.env.Send(placement.Leader, &answer)
	}
}

// recycle gives back the memory of the Appends that are committed, these and earlier ones.
func (r *Replica) recycle(stored []*replication.Message) {
	r.held = slices.DeleteFunc(append(r.held, stored...), func(m *replication.Message) bool {
		n := len(m.Entries)
		if n > 0 && m.Entries[n-1].Index > r.journal.end.Index {
			return false
		}
		if n > 0 {
			r.env.Recycle(m.Data)
		}
		return true
	})
}

// endSession gives up on an error. The leader asks for another session before long.
func (r *Replica) endSession(err error) {
	if errors.Is(err, segment.ErrNoSpace) {
		r.env.NoSpace()
	}
	if damage, ok := errors.AsType[*segment.Damage](err); ok && r.journal != nil {
		r.journal.noteDamage(damage)
	}
	if errors.Is(err, segment.ErrFailed) {
		_ = r.closeJournal() // it repeats the failure
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.follower.SetSession(0)
	r.inbox = nil
}

// cut drops the entries after match, which the leader does not have.
func (r *Replica) cut(topic *catalog.Topic, match segment.Index) error {
	j := r.journal
	switch {
	case j == nil:
		return ErrClosed
	case match >= j.last():
		return nil
	case match+1 < j.log.Extent().First:
		return fmt.Errorf("the leader would cut the log at entry %d, before its start", match)
	}
	if err := r.mayDrop(topic, match); err != nil {
		return err
	}
	if err := j.log.Truncate(match); err != nil {
		return err
	}
	if j.durable = min(j.durable, match); match >= j.end.Index {
		j.forget(match)
		return nil
	}
	return r.reopen(topic) // a fold cannot be undone
}

// reopen reads the log again. If that shows the delayed index to lack messages,
// the session must end, so that the leader hears of it.
func (r *Replica) reopen(topic *catalog.Topic) error {
	if err := r.closeJournal(); err != nil {
		return err
	}
	if err := r.open(topic); err != nil || len(r.journal.lost) == 0 || !topic.Fsync {
		return err
	}
	return errors.New("the delayed index lacks messages that the log now needs")
}

// mayDrop returns an error if the entries after last may have been confirmed.
func (r *Replica) mayDrop(topic *catalog.Topic, last segment.Index) error {
	if j := r.journal; j.fsync && !replication.MayCut(&topic.Partitions[r.number], j.history, j.end.Index, last) {
		return fmt.Errorf("the leader has lost entries %d to %d, which were committed; this copy is kept as it is", last+1, j.end.Index)
	}
	return nil
}

func (r *Replica) rebuild(topic *catalog.Topic, base segment.Base) error {
	if r.journal != nil && len(r.journal.damage) == 0 {
		if err := r.mayDrop(topic, base.Tip.Index); err != nil {
			return err
		}
	}
	if r.journal == nil || r.journal.last() > 0 {
		r.logger.Warn("rebuilding this replica from the leader")
	}
	_ = r.closeJournal() // its files are about to go
	if err := segment.Reset(r.storage.FS, r.storage.Dir, base); err != nil {
		return err
	}
	r.restocking = needsRestock(base) // not before, or a log that was kept would reopen as damaged
	return r.open(topic)
}

// store appends entries, and commits what the leader has.
func (r *Replica) store(entries []segment.Entry) error {
	j := r.journal
	if j == nil {
		return ErrClosed
	}
	tip, bytes := j.log.Tip(), 0
	for i := range entries {
		e := &entries[i]
		if !tip.ContinuedBy(&e.Header) {
			return fmt.Errorf("the leader sent entry %d, which cannot follow entry %d", e.Index, tip.Index)
		}
		if tip = tip.After(e); e.Count > 0 {
			bytes += len(e.Payload)
		}
	}
	if bytes > 0 {
		err := r.env.Admit(bytes)
		if err != nil && !slices.ContainsFunc(entries, func(e segment.Entry) bool { return e.Count > 0 && !message.DeadLetters(e.Payload) }) {
			err = r.env.AdmitLetters(bytes)
		}
		if err != nil {
			return fmt.Errorf("%w: %s", errWatermark, err.Error())
		}
	}
	if err := j.commit(r.commit, unobserved{}); err != nil || len(entries) == 0 {
		return err
	}
	if j.shelf.waiting() >= flushBytes {
		if err := j.flushShelf(); err != nil {
			return err
		}
	}
	// The leader lets all commit before it starts a segment, so there is always a chance.
	if len(j.uncommitted) == 0 && j.log.Full() {
		if err := j.log.Roll(j.snapshot()); err != nil {
			return err
		}
		j.durable = j.end.Index
	}
	// Recovery takes a bad entry at or below a recorded commit index for damage. While
	// this replica is behind, the leader's index could make a torn write look so.
	for i := range entries {
		entries[i].Commit = min(entries[i].Commit, j.durable)
	}
	if err := j.log.Append(entries); err != nil {
		return err
	}
	for i := range entries {
		j.hold(entries[i])
	}
	if r.quiet = 0; j.fsync {
		j.durable = tip.Index
	}
	return j.commit(r.commit, unobserved{})
}

// maintainCopy is Maintain for a replica that does not lead.
func (r *Replica) maintainCopy(topic *catalog.Topic, retention time.Duration) {
	j := r.journal
	finished := j.state.finishedBelow(topic, &topic.Partitions[r.number])
	for id, cursor := range j.state.cursors {
		if _, known := topic.ChannelByID(id); !known { // the log is ahead of this node's catalog
			finished = min(finished, cursor.Floor())
		}
	}
	spent := r.env.spent(topic, finished, retention)
	j.shelf.keepUp(j.end.Index, j.log.Extent())
	err := j.flushShelf()
	if err == nil && !r.restocking && !j.state.hasShelved() {
		j.shelf.discard(j.surelyCommitted())
	}
	if spent.Needed = j.shelf.needs(); !errors.Is(err, segment.ErrFailed) {
		_, failure := j.log.Trim(spent)
		err = errors.Join(err, failure)
	}
	if err == nil && len(j.uncommitted) == 0 && activeSpent(j.log, j.end.Offset, spent) {
		err = j.log.Roll(j.snapshot())
	}
	if r.quiet++; err == nil && r.quiet == restAfter {
		err = j.log.Rest()
	}
	if err != nil || r.untidy {
		r.complain("cannot tidy the log", err)
	}
	if r.untidy = err != nil; errors.Is(err, segment.ErrFailed) {
		_ = r.closeJournal() // the next call reads it again
	}
}
