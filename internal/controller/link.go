package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"sync"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

// link is a client's end of one session.
type link struct {
	conn  *peer.Conn
	ended chan struct{}

	mu      sync.Mutex
	asked   uint64
	waiting map[uint64]chan<- error
}

// ask returns the leader's reply, or ErrUnavailable if none came.
func (l *link) ask(ctx context.Context, kind peer.Kind, body []byte) error {
	reply := make(chan error, 1)
	l.mu.Lock()
	l.asked++
	number := l.asked
	l.waiting[number] = reply
	l.mu.Unlock()

	sendNumbered(l.conn, kind, number, body)
	select {
	case err := <-reply:
		return err
	case <-l.ended:
	case <-ctx.Done():
	}
	l.answer(number, ErrUnavailable) // unless the reply has just come
	return <-reply
}

func (l *link) answer(number uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if reply, ok := l.waiting[number]; ok {
		delete(l.waiting, number)
		reply <- err
	}
}

// follow holds a session on socket until it ends, and returns why it did.
func (c *Client) follow(socket net.Conn) (opened bool, err error) {
	l := &link{conn: peer.NewConn(socket), ended: make(chan struct{}), waiting: map[uint64]chan<- error{}}
	defer context.AfterFunc(c.ctx, func() { socket.Close() })()
	l.conn.Send(kindOpen, encode(c.opening()))
	err = l.conn.Run(func(kind peer.Kind, payload []byte) error {
		if err := c.receive(l, kind, payload); err != nil {
			return err
		}
		if kind == kindRoster && !opened {
			opened = true
			c.open(l)
		}
		return nil
	})
	c.setLink(nil)
	close(l.ended)
	return opened, err
}

func (c *Client) opening() opening {
	c.mu.Lock()
	o := opening{Token: c.token, Life: c.life, Seen: c.config.Seen}
	c.mu.Unlock()
	if !c.suspect {
		o.Seen = c.state.Mark()
		o.Revision = o.Seen.Revision
	}
	if c.member != nil {
		o.Member = new(c.member.status())
	}
	return o
}

func (c *Client) open(l *link) {
	c.setLink(l)
	for _, m := range c.members() {
		if m.Leader && m.Address != c.leader {
			c.leader = m.Address
			c.config.Logger.Info("an nsqlookupd leads", "leader", m.Address)
		}
	}
	if !isClosed(c.joined) {
		close(c.joined)
	}
}

func (c *Client) receive(l *link, kind peer.Kind, payload []byte) error {
	switch kind {
	case kindRefusal:
		refusal := new(peer.Refusal)
		if err := json.Unmarshal(payload, refusal); err != nil {
			return err
		}
		return refusal
	case kindSnapshot:
		if err := c.state.Restore(payload); err != nil {
			return final("cannot read what the leader sent: %v", err)
		}
		c.suspect = false
		return nil
	case kindCommand:
		return c.apply(payload)
	case kindRoster:
		var roster []MemberInfo
		if err := json.Unmarshal(payload, &roster); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.roster = roster
		return nil
	case kindReply:
		var o outcome
		number, body, err := cutNumber(payload)
		if err == nil {
			err = json.Unmarshal(body, &o)
		}
		if err == nil {
			l.answer(number, o.err())
		}
		return err
	}
	return unexpected(kind)
}

// apply ends the session unless the command follows on. The next one then starts with a snapshot.
func (c *Client) apply(payload []byte) error {
	revision, body, err := cutNumber(payload)
	if err != nil {
		return err
	}
	if has := c.state.Revision(); catalog.Revision(revision) != has+1 {
		return fmt.Errorf("revision %d does not follow %d", revision, has)
	}
	cmd, err := catalog.Decode(body)
	if err != nil {
		return final("cannot read what the leader sent: %v", err)
	}
	return c.state.Apply(cmd)
}
