package wire

import (
	"encoding/binary"
	"fmt"
	"time"

	"example.com/strand/internal/message"
)

// The body of REJ is:
//
//	u64 id | u64 delay in milliseconds | u8 flags: 1 attempt limit, 2 tentative | detail
const (
	rejectHeaderBytes = 17
	MaxRejectBytes    = rejectHeaderBytes + message.MaxDetailBytes
)

const (
	rejectAttemptLimit = 1 << iota
	rejectTentative
)

// AppendReject appends a whole REJ command, cutting a long detail short.
func AppendReject(dst []byte, id message.ID, r message.Rejection) []byte {
	var flags byte
	if r.Reason == message.AttemptLimit {
		flags |= rejectAttemptLimit
	}
	if r.Tentative {
		flags |= rejectTentative
	}
	detail := message.CutDetail(r.Detail)
	dst = binary.BigEndian.AppendUint32(append(dst, CmdReject+"\n"...), uint32(rejectHeaderBytes+len(detail)))
	dst = binary.BigEndian.AppendUint64(dst, uint64(id))
	dst = binary.BigEndian.AppendUint64(dst, uint64(max(r.Delay, 0).Milliseconds()))
	return append(append(dst, flags), detail...)
}

// ParseReject reads the body of REJ, and keeps none of it.
func ParseReject(body []byte) (message.ID, message.Rejection, error) {
	if len(body) < rejectHeaderBytes || len(body) > MaxRejectBytes {
		return 0, message.Rejection{}, fmt.Errorf("%w: a rejection of %d bytes is outside %d to %d", ErrMalformed, len(body), rejectHeaderBytes, MaxRejectBytes)
	}
	millis, flags := binary.BigEndian.Uint64(body[8:]), body[16]
	if flags&^(rejectAttemptLimit|rejectTentative) != 0 {
		return 0, message.Rejection{}, fmt.Errorf("%w: a rejection has the unknown flags %#x", ErrMalformed, flags)
	}
	r := message.Rejection{
		Reason:    message.Rejected,
		Detail:    message.CutDetail(string(body[rejectHeaderBytes:])),
		Tentative: flags&rejectTentative != 0,
		Delay:     time.Duration(min(millis, uint64(message.MaxTTL.Milliseconds()))) * time.Millisecond,
	}
	if flags&rejectAttemptLimit != 0 {
		r.Reason = message.AttemptLimit
	}
	return message.ID(binary.BigEndian.Uint64(body)), r, nil
}
