package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/datadir"
	"example.com/strand/internal/placement"
)

// term is one spell of a member's leadership.
type term struct {
	*Member
	ctx      context.Context // ends with the spell
	wake     chan struct{}
	changing chan struct{} // admits one change of the members at a time
	chores   sync.WaitGroup

	mu       sync.Mutex
	sessions map[catalog.NodeID]*session
	liveness liveness
	busy     map[chore]bool
	logged   map[catalog.NodeID]catalog.Node
	roster   []MemberInfo // as last announced
}

// chore names work of which only one at a time is under way.
type chore struct {
	what string
	node catalog.NodeID
}

// watchLeadership runs a term whenever this member leads and has not withdrawn.
func (m *Member) watchLeadership() {
	var leading sync.WaitGroup
	for leads := false; m.ctx.Err() == nil; leading.Wait() {
		ctx, cancel := context.WithCancel(m.duty())
		if leads && ctx.Err() == nil {
			leading.Go(func() { m.lead(ctx) })
		}
		select {
		case leads = <-m.raft.LeaderCh(): // true may follow true, in a later term
		case <-m.rejoined:
		case <-m.fsm.broken:
			m.client.fail(m.fsm.err())
			cancel()
			<-m.ctx.Done()
		case <-m.ctx.Done():
		}
		cancel()
	}
}

func (m *Member) lead(ctx context.Context) {
	t := &term{
		Member: m, ctx: ctx, wake: make(chan struct{}, 1), changing: make(chan struct{}, 1), roster: m.client.members(),
		sessions: map[catalog.NodeID]*session{}, liveness: liveness{}, busy: map[chore]bool{}, logged: map[catalog.NodeID]catalog.Node{},
	}
	for t.begin() != nil {
		if !pause(ctx, askAgainAfter) {
			return
		}
	}
	for _, n := range m.fsm.state.Nodes() {
		t.logged[n.ID] = n
	}
	history := chronicle{m.config.Logger, m.fsm.state.View()}
	m.term.Store(t)
	defer t.chores.Wait()
	defer m.term.Store(nil)

	planner, began := placement.New(m.config.Placement), time.Now()
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for {
		t.review()
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
		case <-ticker.C:
			history.update(m.fsm.state)
			t.tick(planner, time.Since(began))
		}
	}
}

// begin applies all that earlier leaders committed, so that no copy of the
// catalog is ahead of ours, and adds the term to the catalog's lineage.
func (t *term) begin() error {
	if err := t.barrier(t.ctx); err != nil {
		return err
	}
	if err := t.fsm.err(); err != nil {
		return err
	}
	return t.commit(catalog.BeginTerm{Cluster: datadir.NewID[catalog.ClusterID](), Term: datadir.NewID[catalog.TermToken]()})
}

func (t *term) barrier(ctx context.Context) error { return t.await(ctx, t.raft.Barrier(queueTimeout)) }

// commit is for the leader's own decisions, which must not be passed to a successor.
func (t *term) commit(cmd catalog.Command) error {
	data, err := catalog.Encode(cmd)
	if err != nil {
		return err
	}
	return t.submit(data)()
}

// submit queues an encoded command, and returns a wait for the catalog's answer.
func (t *term) submit(command []byte) (wait func() error) {
	if t.ctx.Err() != nil {
		return func() error { return fmt.Errorf("%w: the leader has stepped down", ErrUnavailable) }
	}
	future := t.raft.ApplyLog(newEntry(command), queueTimeout)
	done := t.watch(future)
	return func() error {
		if err := done(t.ctx); err != nil {
			return err
		}
		return answerOf(future)
	}
}

func (t *term) poke() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// start begins a chore, unless it is under way. If it reports news, a review
// follows at once; otherwise at the next tick. The lock is held.
func (t *term) start(c chore, do func() (news bool)) {
	if t.busy[c] {
		return
	}
	t.busy[c] = true
	t.chores.Go(func() {
		news := do()
		t.mu.Lock()
		defer t.mu.Unlock()
		if delete(t.busy, c); news {
			t.poke()
		}
	})
}

func (t *term) tick(planner *placement.Planner, now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.liveness.tick()
	t.start(chore{what: "plan"}, func() bool {
		if commands := planner.Plan(t.fsm.state, now); len(commands) > 0 {
			_ = t.commit(catalog.Batch{Commands: commands}) // the next plan starts from whatever came of it
		}
		return false
	})
}

// review acts on what is known of the nodes and the members.
func (t *term) review() {
	t.mu.Lock()
	defer t.mu.Unlock()
	nodes := t.fsm.state.Nodes()
	t.logChanges(nodes)
	changes, missing := t.liveness.review(nodes)
	for _, change := range changes {
		t.start(chore{"mark", change.Node}, func() bool { return t.commit(change) == nil })
	}
	for _, n := range missing {
		t.start(chore{"probe", n.ID}, func() bool {
			err := t.probe(t.ctx, n)
			if !provesDeath(err) {
				return false
			}
			t.mu.Lock()
			defer t.mu.Unlock()
			t.liveness.refute(incarnation{n.ID, n.Life}, err.Error())
			return true
		})
	}
	t.announce()
}

func (t *term) logChanges(nodes []catalog.Node) {
	for _, n := range nodes {
		was := t.logged[n.ID]
		t.logged[n.ID] = n
		switch {
		case was.Life == n.Life && was.Down == n.Down:
		case !n.Down:
			t.config.Logger.Info("a node is up", "node", n.ID, "address", n.TCPAddress())
		case n.Stopping:
			t.config.Logger.Info("a node is down", "node", n.ID, "address", n.TCPAddress(), "reason", "it was stopped")
		default:
			t.config.Logger.Warn("a node is down", "node", n.ID, "address", n.TCPAddress(), "reason", t.liveness[incarnation{n.ID, n.Life}].why)
		}
	}
}

// announce sends the roster to each open session that lacks it, and ends that
// of a member which is not on it. The lock is held.
func (t *term) announce() {
	roster := t.configured()
	for i := range roster {
		m := &roster[i]
		known, _ := withID(t.roster, m.ID)
		m.HTTPAddress, m.Leader, m.Reachable = known.HTTPAddress, m.ID == t.id, m.ID == t.id
		if s := t.sessions[m.ID]; s != nil && s.Member != nil {
			m.HTTPAddress, m.Reachable = s.Member.HTTPAddress, true
		} else if m.Leader {
			m.HTTPAddress = t.config.HTTPAddress
		}
	}
	changed := !slices.Equal(roster, t.roster)
	t.roster = roster
	for id, s := range t.sessions {
		if _, listed := withID(roster, id); s.Member != nil && !listed {
			s.socket.Close()
		} else if s.current && (changed || !s.hasRoster) {
			s.hasRoster = true
			s.conn.Send(kindRoster, encode(roster))
		}
	}
}
