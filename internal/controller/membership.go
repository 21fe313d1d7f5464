package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
)

// addTimeout leaves time, within changeTimeout, to say that an address does not answer.
const addTimeout = 2 * time.Second

// change runs do while no other change of the members is under way, and then announces them.
func (t *term) change(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	select {
	case t.changing <- struct{}{}:
		defer func() { <-t.changing }()
	case <-ctx.Done():
		return fmt.Errorf("%w: another change of the members is under way", ErrUnavailable)
	}
	// Raft shows the latest members, committed or not, and even to a deposed leader.
	if err := t.barrier(ctx); err != nil {
		return err
	}
	err := do(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.announce()
	return err
}

// enrol sees to it that a member which opens a session is a voter, at its present address.
func (t *term) enrol(s status) error {
	if known, _ := withID(t.configured(), s.ID); known.Voter && known.Address == s.Address {
		return nil
	}
	return t.change(t.ctx, func(ctx context.Context) error { return t.admit(ctx, s) })
}

func (t *term) add(ctx context.Context, address string) error {
	answers, failures := t.survey(ctx, []string{address}, addTimeout)
	err := failures[address]
	if err != nil && !isFinal(err) {
		return fmt.Errorf("%w: no nsqlookupd answers at %s: %w", ErrMemberNotFound, address, err)
	}
	if err == nil {
		err = t.change(ctx, func(ctx context.Context) error { return t.admit(ctx, answers[address]) })
	}
	if err != nil && !errors.Is(err, ErrUnavailable) {
		return fmt.Errorf("%w: cannot add %s: %w", catalog.ErrInvalid, address, err)
	}
	return err
}

// admit gives s a vote only once it has the log, so that it never weakens the majority.
func (t *term) admit(ctx context.Context, s status) error {
	members := t.configured()
	known, listed := withID(members, s.ID)
	if !listed && !s.Applicant {
		return final("member %d was removed from the cluster; start it on an empty folder to add it anew", s.ID)
	}
	answers, failures := t.survey(ctx, []string{s.Address}, addTimeout)
	if err := failures[s.Address]; err != nil {
		return fmt.Errorf("the leader cannot reach it at %s: %w", s.Address, err)
	} else if answers[s.Address].ID != s.ID {
		return fmt.Errorf("for the leader, %s leads to another nsqlookupd; check --broadcast-address", s.Address)
	}
	if listed && known.Address != s.Address {
		answers, _ := t.survey(ctx, []string{known.Address}, surveyTimeout)
		if twin := answers[known.Address]; twin.ID == s.ID && twin.Address != s.Address {
			return duplicate(s.ID, "at "+known.Address)
		}
	}
	if former, ok := withAddress(members, s.Address); ok && former.ID != s.ID {
		if err := t.expel(ctx, former); err != nil {
			return err
		}
	}

	id, address := serverID(s.ID), raftAddress(s.ID, s.Address)
	if err := t.await(ctx, t.raft.AddNonvoter(id, address, 0, queueTimeout)); err != nil { // a voter stays one
		return err
	}
	if err := t.awaitCatchUp(ctx, s); err != nil || known.Voter {
		return err
	}
	if err := t.await(ctx, t.raft.AddVoter(id, address, 0, queueTimeout)); err != nil {
		return err
	}
	t.config.Logger.Info("added a member", "member", s.ID, "address", s.Address)
	return t.awaitCatchUp(ctx, s)
}

func (t *term) awaitCatchUp(ctx context.Context, s status) error {
	for want := t.raft.LastIndex(); ; {
		if now, err := t.askStatus(ctx, s.Address); err == nil && now.ID == s.ID && now.LastIndex >= want {
			return nil
		}
		if !pause(ctx, askAgainAfter) {
			return fmt.Errorf("%w: %s has not caught up yet", ErrUnavailable, s.Address)
		}
	}
}

func (t *term) remove(ctx context.Context, id catalog.NodeID) error {
	return t.change(ctx, func(ctx context.Context) error {
		members := t.configured()
		target, listed := withID(members, id)
		if !listed {
			return nil
		}
		rest := slices.DeleteFunc(members, func(m MemberInfo) bool { return m.ID == id || !m.Voter })
		if err := checkMajority(target, t.reach(ctx, rest)); err != nil {
			return err
		}
		if id == t.id { // its successor removes it, which spares the cluster an election timeout
			t.handOver()
			return fmt.Errorf("%w: the leader is handing over", ErrUnavailable)
		}
		return t.expel(ctx, target)
	})
}

// checkMajority refuses to remove target unless most of the remaining voters are reachable.
func checkMajority(target MemberInfo, rest []MemberInfo) error {
	reachable := 0
	for _, m := range rest {
		if m.Reachable {
			reachable++
		}
	}
	switch {
	case len(rest) == 0:
		return fmt.Errorf("%w: %s is the last member", catalog.ErrInvalid, target.Address)
	case reachable <= len(rest)/2:
		return fmt.Errorf("%w: removing %s would lose the quorum, as only %d of the other %d members can be reached",
			catalog.ErrInvalid, target.Address, reachable, len(rest))
	}
	return nil
}

func (t *term) expel(ctx context.Context, m MemberInfo) error {
	err := t.await(ctx, t.raft.RemoveServer(serverID(m.ID), 0, queueTimeout))
	if err == nil {
		t.config.Logger.Info("removed a member", "member", m.ID, "address", m.Address)
	}
	return err
}

// handOver passes the leadership to a member that is there, if any takes it.
func (t *term) handOver() {
	t.mu.Lock()
	roster := t.roster
	t.mu.Unlock()
	for _, m := range roster {
		if m.ID != t.id && m.Voter && m.Reachable && t.ctx.Err() == nil {
			if t.raft.LeadershipTransferToServer(serverID(m.ID), raftAddress(m.ID, m.Address)).Error() == nil {
				t.config.Logger.Info("handed over the leadership", "to", m.Address)
				return
			}
		}
	}
}
