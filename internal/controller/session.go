package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

const (
	// maxProposals bounds a session's commands in flight. Further ones wait in its socket.
	maxProposals = 1024
	// outlasts is long enough for the session of a process that has died to fall silent.
	outlasts = 2 * peer.SilenceLimit
)

// session is the leader's end of a client's link.
type session struct {
	opening // its Life changes under the term's lock
	id      catalog.NodeID
	socket  net.Conn
	conn    *peer.Conn

	room      chan struct{}
	proposals sync.WaitGroup
	done      chan struct{} // closed once it has ended, and its commands have too

	// Under the term's lock:
	current   bool // it has been sent the catalog, and has not ended
	hasRoster bool
}

// serve holds a session until it or the term ends.
func (t *term) serve(socket net.Conn, id catalog.NodeID) {
	s := &session{id: id, socket: socket, conn: peer.NewConn(socket), room: make(chan struct{}, maxProposals), done: make(chan struct{})}
	defer context.AfterFunc(t.ctx, s.conn.Close)()
	opened := false
	err := s.conn.Run(func(kind peer.Kind, payload []byte) error {
		switch {
		case opened:
			return t.receive(s, kind, payload)
		case kind != kindOpen:
			return unexpected(kind)
		}
		if err := json.Unmarshal(payload, &s.opening); err != nil {
			return err
		}
		err := t.open(s)
		if opened = err == nil; !opened {
			t.refuse(s, err)
		}
		return err
	})
	t.fsm.forget(s)
	t.mu.Lock()
	if s.current && s.Member == nil {
		t.liveness.detach(incarnation{s.id, s.Life}, errors.Is(err, peer.ErrSilent))
	}
	s.current = false
	t.mu.Unlock()
	t.poke()

	// A restarted node takes its life from the catalog, so no StartNode may still be on its way.
	s.proposals.Wait()
	t.mu.Lock()
	if t.sessions[id] == s {
		delete(t.sessions, id)
	}
	t.mu.Unlock()
	close(s.done)
	t.poke()
}

func (t *term) refuse(s *session, err error) {
	refusal, ok := errors.AsType[*peer.Refusal](err)
	if !ok {
		refusal = &peer.Refusal{Reason: err.Error()}
	}
	if refusal.Final {
		t.config.Logger.Warn("refused a session", "from", s.socket.RemoteAddr().String(), "reason", refusal.Reason)
	}
	s.conn.Send(kindRefusal, encode(refusal))
}

func (t *term) open(s *session) (err error) {
	if err := t.checkLineage(s.Seen); err != nil {
		return err
	}
	if s.Member != nil {
		err = t.enrol(*s.Member)
	} else {
		err = t.checkNode(s)
	}
	if err == nil {
		err = t.seat(s)
	}
	if err == nil {
		err = t.fsm.listen(s, s.Revision)
	}
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.current = true; s.Member == nil {
		t.liveness.attach(incarnation{s.id, s.Life})
	}
	t.announce()
	t.poke()
	return nil
}

// checkLineage refuses a caller that has seen what this catalog has lost.
func (t *term) checkLineage(seen catalog.Mark) error {
	if t.fsm.state.DescendsFrom(seen) {
		return nil
	}
	// A leader that has yet to learn of its successor is behind too, but commits nothing.
	if err := t.barrier(t.ctx); err != nil || t.fsm.state.DescendsFrom(seen) {
		return err
	}
	return final("the lookupds' catalog is older than one this node has seen: were they restored from a backup? "+
		"It lacks the node's revision %d, so it could mix up the messages of different topics", seen.Revision)
}

func duplicate(id catalog.NodeID, where string) error {
	return final("duplicate identity: another process runs with the id %d, %s. A data folder must not be copied: start on an empty one", id, where)
}

// checkNode refuses a process that has, or would take, the place of a live one.
func (t *term) checkNode(s *session) error {
	n, known := t.fsm.state.Node(s.id)
	switch {
	case s.Life != 0 && s.Life < n.Life:
		return duplicate(s.id, "started later at "+n.TCPAddress())
	case s.Life == 0 && known && !n.Down && t.probe(t.ctx, n) == nil:
		// The other may have no session just now, as after a change of leader.
		return duplicate(s.id, "at "+n.TCPAddress())
	}
	return nil
}

// seat makes s the one session with its id, once any other has ended.
func (t *term) seat(s *session) error {
	for {
		t.mu.Lock()
		old := t.sessions[s.id]
		if old == nil {
			t.sessions[s.id] = s
		}
		t.mu.Unlock()
		if old == nil {
			return nil
		}
		if old.Token == s.Token {
			old.socket.Close()
		}
		if err := t.outlast(old); err != nil {
			return err
		}
	}
}

// outlast waits for old to end. It counts ticks, as it may be this process that is paused.
func (t *term) outlast(old *session) error {
	for range outlasts / peer.HeartbeatEvery {
		select {
		case <-old.done:
			return nil
		case <-t.ctx.Done():
			return ErrUnavailable
		case <-time.After(peer.HeartbeatEvery):
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !old.current {
		return errors.New("the commands of an earlier session are still under way")
	}
	return duplicate(old.id, "connected from "+old.socket.RemoteAddr().String())
}

func (t *term) receive(s *session, kind peer.Kind, payload []byte) error {
	number, body, err := cutNumber(payload)
	if err != nil {
		return err
	}
	reply := func(err error) { sendNumbered(s.conn, kindReply, number, encode(outcomeOf(err))) }
	switch kind {
	case kindSync:
		t.fsm.between(func() { reply(nil) })
	case kindPropose:
		t.propose(s, body, reply)
	default:
		return unexpected(kind)
	}
	return nil
}

// propose queues a session's commands in the order that they came, and waits for each aside.
func (t *term) propose(s *session, command []byte, reply func(error)) {
	// One that cannot be read would stop every member if it reached the log.
	cmd, err := catalog.Decode(command)
	if err != nil {
		reply(fmt.Errorf("%w: %w", catalog.ErrInvalid, err))
		return
	}
	if start, ok := cmd.(catalog.StartNode); ok && start.Node.ID == s.id && start.Node.Life > s.Life {
		t.mu.Lock()
		t.liveness.detach(incarnation{s.id, s.Life}, false)
		s.Life = start.Node.Life
		t.liveness.attach(incarnation{s.id, s.Life})
		t.mu.Unlock()
	}
	s.room <- struct{}{}
	wait := t.submit(command)
	s.proposals.Go(func() {
		reply(wait())
		<-s.room
	})
}
