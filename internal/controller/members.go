package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

// question is a call from one member to another. An empty one asks for its status.
type question struct {
	Add    string         `json:"add,omitzero"`
	Remove catalog.NodeID `json:"remove,omitzero"`
}

type answer struct {
	outcome
	Status status `json:"member_status"`
}

func (m *Member) answer(ctx context.Context, q question) answer {
	var err error
	switch t := m.term.Load(); {
	case q == question{}:
	case t == nil:
		err = ErrUnavailable
	case q.Add != "":
		err = t.add(ctx, q.Add)
	default:
		err = t.remove(ctx, q.Remove)
	}
	return answer{outcomeOf(err), m.status()}
}

// configured returns the members that this one's log names.
func (m *Member) configured() (members []MemberInfo) {
	for _, s := range m.raft.GetConfiguration().Configuration().Servers {
		id, address := splitAddress(s.Address)
		members = append(members, MemberInfo{ID: id, Address: address, Voter: s.Suffrage == raft.Voter})
	}
	return members
}

func withID(members []MemberInfo, id catalog.NodeID) (MemberInfo, bool) {
	return find(members, func(m MemberInfo) bool { return m.ID == id })
}

func withAddress(members []MemberInfo, address string) (MemberInfo, bool) {
	return find(members, func(m MemberInfo) bool { return m.Address == address })
}

func find(members []MemberInfo, match func(MemberInfo) bool) (MemberInfo, bool) {
	if i := slices.IndexFunc(members, match); i >= 0 {
		return members[i], true
	}
	return MemberInfo{}, false
}

// Members returns the members as the leader sees them or, if there is none, as this one does.
func (m *Member) Members(ctx context.Context) []MemberInfo {
	if l, _ := m.client.current(); l != nil {
		return slices.Clone(m.client.members())
	}
	return m.reach(ctx, m.configured())
}

// reach asks each of members whether it is there.
func (m *Member) reach(ctx context.Context, members []MemberInfo) []MemberInfo {
	var addresses []string
	for _, other := range members {
		addresses = append(addresses, other.Address)
	}
	answers, _ := m.survey(ctx, addresses, surveyTimeout)
	for i, other := range members {
		if s := answers[other.Address]; s.ID == other.ID {
			members[i].Reachable, members[i].HTTPAddress = true, s.HTTPAddress
		}
	}
	return members
}

// AddMember makes a voter of the new nsqlookupd at address, in place of any
// that had the address. It returns once that one has caught up.
func (m *Member) AddMember(ctx context.Context, address string) error {
	return m.askLeader(ctx, func() (question, error) { return question{Add: address}, nil })
}

// RemoveMember returns once the removal is committed. The member then stops,
// if it is running. It refuses to leave the others without a majority.
func (m *Member) RemoveMember(ctx context.Context, address string) error {
	var target MemberInfo // found once, so that a second try knows its own success
	return m.askLeader(ctx, func() (question, error) {
		if target.ID == 0 {
			m.Sync(ctx)
			target, _ = withAddress(m.client.members(), address)
		}
		if target.ID == 0 {
			return question{}, fmt.Errorf("%w: none has the address %.80q", ErrMemberNotFound, address)
		}
		return question{Remove: target.ID}, nil
	})
}

// askLeader puts a question, which is framed once there is a leader, until one answers it.
func (m *Member) askLeader(ctx context.Context, frame func() (question, error)) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	for failure := ErrUnavailable; ; {
		if leader := m.leaderAddress(); leader != "" && isClosed(m.Ready()) {
			q, err := frame()
			if err != nil {
				return err
			}
			if a, err := peer.Ask[question, answer](ctx, m.dial, leader, m.hello(peer.Call), q); err == nil {
				if failure = a.err(); !errors.Is(failure, ErrUnavailable) {
					m.Sync(ctx)
					return failure
				}
			}
		}
		if !pause(ctx, askAgainAfter) {
			return failure
		}
	}
}
