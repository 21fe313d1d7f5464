package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// Command is a change to the catalog. Each is safe to repeat, because a
// proposer cannot always tell whether its first attempt took effect.
type Command interface {
	op() string // its name in the log, fixed for good
	apply(*tables) error
}

var decoders = map[string]func([]byte) (Command, error){
	Batch{}.op():           decodeAs[Batch],
	Found{}.op():           decodeAs[Found],
	BeginTerm{}.op():       decodeAs[BeginTerm],
	StartNode{}.op():       decodeAs[StartNode],
	SetDown{}.op():         decodeAs[SetDown],
	StopNode{}.op():        decodeAs[StopNode],
	ClearTombstone{}.op():  decodeAs[ClearTombstone],
	Resign{}.op():          decodeAs[Resign],
	CastVote{}.op():        decodeAs[CastVote],
	CloseBallot{}.op():     decodeAs[CloseBallot],
	SetInSync{}.op():       decodeAs[SetInSync],
	DrainNode{}.op():       decodeAs[DrainNode],
	RemoveNode{}.op():      decodeAs[RemoveNode],
	ForgetNode{}.op():      decodeAs[ForgetNode],
	StartMove{}.op():       decodeAs[StartMove],
	FinishMove{}.op():      decodeAs[FinishMove],
	CancelMove{}.op():      decodeAs[CancelMove],
	DropReplica{}.op():     decodeAs[DropReplica],
	FitMinInSync{}.op():    decodeAs[FitMinInSync],
	MovePartition{}.op():   decodeAs[MovePartition],
	Unpin{}.op():           decodeAs[Unpin],
	SetReplicas{}.op():     decodeAs[SetReplicas],
	CreateTopic{}.op():     decodeAs[CreateTopic],
	DeleteTopic{}.op():     decodeAs[DeleteTopic],
	ShunNode{}.op():        decodeAs[ShunNode],
	SkipChannel{}.op():     decodeAs[SkipChannel],
	PauseTopic{}.op():      decodeAs[PauseTopic],
	GrowTopic{}.op():       decodeAs[GrowTopic],
	NoteOwnHash{}.op():     decodeAs[NoteOwnHash],
	PassBarrier{}.op():     decodeAs[PassBarrier],
	CreateChannel{}.op():   decodeAs[CreateChannel],
	SettleChannel{}.op():   decodeAs[SettleChannel],
	LeaveChannel{}.op():    decodeAs[LeaveChannel],
	DeleteChannel{}.op():   decodeAs[DeleteChannel],
	PauseChannel{}.op():    decodeAs[PauseChannel],
	SetOrder{}.op():        decodeAs[SetOrder],
	SetPolicy{}.op():       decodeAs[SetPolicy],
	SetFilter{}.op():       decodeAs[SetFilter],
	SetTraced{}.op():       decodeAs[SetTraced],
	UpdateTopic{}.op():     decodeAs[UpdateTopic],
	CreateUser{}.op():      decodeAs[CreateUser],
	UpdateUser{}.op():      decodeAs[UpdateUser],
	DeleteUser{}.op():      decodeAs[DeleteUser],
	SetPermission{}.op():   decodeAs[SetPermission],
	ClearPermission{}.op(): decodeAs[ClearPermission],
	CreateVhost{}.op():     decodeAs[CreateVhost],
	UpdateVhost{}.op():     decodeAs[UpdateVhost],
	DeleteVhost{}.op():     decodeAs[DeleteVhost],
}

// formatVersion is the version of encoded commands and snapshots.
const formatVersion = 1

// envelope wraps a command or a snapshot:
//
//	{"version":1,"kind":"pause_topic","body":{"topic":"orders","paused":true}}
type envelope[T any] struct {
	Version int    `json:"version"`
	Kind    string `json:"kind"`
	Body    T      `json:"body"`
}

// Encode returns c as it is kept in the log.
func Encode(c Command) ([]byte, error) { return seal(c.op(), c) }

// Decode reads what Encode wrote. A version, command or field that it does not
// know is an error: a node that passed over one would drift from the others.
func Decode(data []byte) (Command, error) {
	kind, body, err := unseal(data)
	if err != nil {
		return nil, fmt.Errorf("catalog command: %w", err)
	}
	decode, ok := decoders[kind]
	if !ok {
		return nil, fmt.Errorf("catalog command %.40q is unknown to this version of Strand", kind)
	}
	return decode(body)
}

func decodeAs[C Command](body []byte) (Command, error) {
	var c C
	if err := unmarshalStrict(body, &c); err != nil {
		return nil, fmt.Errorf("catalog command %s: %w", c.op(), err)
	}
	return c, nil
}

func seal[T any](kind string, body T) ([]byte, error) {
	return json.Marshal(envelope[T]{formatVersion, kind, body})
}

func unseal(data []byte) (kind string, body []byte, err error) {
	var e envelope[json.RawMessage]
	if err := json.Unmarshal(data, &e); err != nil {
		return "", nil, err
	}
	if e.Version != formatVersion {
		return "", nil, fmt.Errorf("format version is %d, and this version of Strand reads only %d", e.Version, formatVersion)
	}
	return e.Kind, e.Body, nil
}

func unmarshalStrict[T any](body []byte, v *T) error {
	if !bytes.HasPrefix(body, []byte("{")) {
		return errors.New("body is not a JSON object")
	}
	d := json.NewDecoder(bytes.NewReader(body))
	d.DisallowUnknownFields()
	return d.Decode(v)
}
