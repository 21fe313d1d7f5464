package controller

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

// The frames of a session. A numbered one starts with a big-endian uint64.
// The leader sends in the order of its log, so a reply follows its command.
const (
	// To the leader:
	kindOpen    = peer.FirstKind + iota // an opening; first, and only once
	kindPropose                         // numbered by the caller; a command
	kindSync                            // numbered by the caller; asks only for a reply

	// From the leader:
	kindRefusal  // a peer.Refusal of the opening
	kindSnapshot // the catalog, unless the caller's is current
	kindCommand  // numbered with the revision that it makes; a command
	kindRoster   // every MemberInfo; the first says that the session is open
	kindReply    // numbered as its request was; an outcome
)

// opening introduces the process behind a session.
type opening struct {
	// Token is random, and tells a process that reconnects from another with its id.
	Token uint64 `json:"token"`
	// Revision is that of the caller's copy, or zero if it needs a snapshot in any case.
	Revision catalog.Revision `json:"revision"`
	// Seen is the latest catalog that a leader has sent it, in this process or an earlier one.
	Seen catalog.Mark `json:"seen,omitzero"`
	// Life is a node's, once it has proposed StartNode.
	Life catalog.Life `json:"life,omitzero"`
	// Member is nil for a node.
	Member *status `json:"member,omitzero"`
}

// MemberInfo describes one nsqlookupd.
type MemberInfo struct {
	ID          catalog.NodeID `json:"id"`
	Address     string         `json:"address"`
	HTTPAddress string         `json:"http_address"` // empty if it has not been heard from
	Leader      bool           `json:"leader"`
	Reachable   bool           `json:"reachable"`
	Voter       bool           `json:"voter"` // false while a new member catches up
}

func sendNumbered(conn *peer.Conn, kind peer.Kind, number uint64, body []byte) {
	conn.Send(kind, binary.BigEndian.AppendUint64(nil, number), body)
}

func cutNumber(payload []byte) (number uint64, body []byte, err error) {
	const numberBytes = 8
	if len(payload) < numberBytes {
		return 0, nil, errors.New("a session frame lacks its number")
	}
	return binary.BigEndian.Uint64(payload), payload[numberBytes:], nil
}

func encode[T opening | outcome | []MemberInfo | *peer.Refusal](v T) []byte {
	data, _ := json.Marshal(v) // these types always encode
	return data
}

func unexpected(kind peer.Kind) error {
	return fmt.Errorf("a session has no place here for a frame of kind %d", kind)
}

func final(format string, args ...any) *peer.Refusal {
	return &peer.Refusal{Final: true, Reason: fmt.Sprintf(format, args...)}
}

func isFinal(err error) bool {
	refusal, ok := errors.AsType[*peer.Refusal](err)
	return ok && refusal.Final
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
