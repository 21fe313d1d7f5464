package wire

import (
	"encoding/binary"
	"fmt"

	"example.com/strand/internal/message"
)

// Strand's commands, open to a connection whose IDENTIFY agreed on a Version.
const (
	// CmdRoute is "ROUTE topic plain|ordered [own-hash]". It answers with a
	// Route in JSON, first creating a missing topic of the given kind. Each
	// later route of the topic arrives as a FrameRoute.
	CmdRoute = "ROUTE"
	// CmdPubBatch is "PUB_BATCH topic partition" and a body, which is a batch
	// header and records. It answers with a receipt. After E_PUB_FAILED the
	// batch may be stored, and is sent again under the same number.
	CmdPubBatch = "PUB_BATCH"
	// CmdSubBatch is "SUB_BATCH topic channel plain|ordered [start]". It subscribes,
	// under one RDY, to every partition that the node leads, and answers OK.
	// Messages then arrive as FrameRun, and the route, at once and whenever it
	// changes, as FrameRoute. The subscription follows leaders as they move,
	// and is forwarded partitions that would otherwise have no consumer.
	// A FrameWithdrawn says when it has lost its hold on one. A start, as
	// message.Start writes it, first moves the channel.
	CmdSubBatch = "SUB_BATCH"
	// CmdFinBatch is "FIN_BATCH" and a body of spans. It has no answer, but
	// draws one E_FIN_FAILED if any of the ids is not in flight.
	CmdFinBatch = "FIN_BATCH"
	// CmdReject is "REJ" and a body, which is an id and a rejection. It has no
	// answer, but draws E_REQ_FAILED if the message is not in flight.
	CmdReject = "REJ"

	ArgPlain   = "plain"
	ArgOrdered = "ordered"
	// ArgOwnHash says that the producer places keys by another hash than
	// murmur3. Such a topic can no longer grow.
	ArgOwnHash = "own-hash"
)

// BatchHeaderBytes is the size of what precedes the records in PUB_BATCH:
//
//	u64 route id | u64 producer id | u64 sequence
const BatchHeaderBytes = 24

// AppendBatchHeader appends the size of a PUB_BATCH body and its header.
// b.Records must follow.
func AppendBatchHeader(dst []byte, route RouteID, b *message.Batch) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(BatchHeaderBytes+len(b.Records)))
	dst = binary.BigEndian.AppendUint64(dst, uint64(route))
	dst = binary.BigEndian.AppendUint64(dst, uint64(b.Producer))
	return binary.BigEndian.AppendUint64(dst, uint64(b.Sequence))
}

// ParseBatch reads a PUB_BATCH body, leaving its records unchecked and uncounted.
func ParseBatch(body []byte) (RouteID, message.Batch, error) {
	if len(body) <= BatchHeaderBytes {
		return 0, message.Batch{}, fmt.Errorf("%w: a batch of %d bytes holds no record", ErrMalformed, len(body))
	}
	route := RouteID(binary.BigEndian.Uint64(body))
	return route, message.Batch{
		Width:    route.Partitions(),
		Producer: message.ProducerID(binary.BigEndian.Uint64(body[8:])),
		Sequence: message.Sequence(binary.BigEndian.Uint64(body[16:])),
		Records:  body[BatchHeaderBytes:],
	}, nil
}

// RunHeaderBytes is the size of what precedes the records in a FrameRun:
//
//	u64 first id | u64 position | i64 time | u32 count | u16 attempts
const RunHeaderBytes = 30

// AppendRunHeader appends a FrameRun up to its records. r.Records must follow.
func AppendRunHeader(dst []byte, r *message.Run) []byte {
	dst = AppendFrameHeader(dst, FrameRun, RunHeaderBytes+len(r.Records))
	dst = binary.BigEndian.AppendUint64(dst, uint64(r.ID))
	dst = binary.BigEndian.AppendUint64(dst, uint64(r.Position))
	dst = binary.BigEndian.AppendUint64(dst, uint64(r.Time))
	dst = binary.BigEndian.AppendUint32(dst, uint32(r.Count))
	return binary.BigEndian.AppendUint16(dst, r.Attempts)
}

// ParseRun reads the data of a FrameRun. The records are left unchecked, but
// there is room for Count of them.
func ParseRun(data []byte) (message.Run, error) {
	if len(data) < RunHeaderBytes {
		return message.Run{}, fmt.Errorf("%w: a run of %d bytes", ErrMalformed, len(data))
	}
	r := message.Run{
		ID:       message.ID(binary.BigEndian.Uint64(data)),
		Position: message.Position(binary.BigEndian.Uint64(data[8:])),
		Time:     int64(binary.BigEndian.Uint64(data[16:])),
		Count:    int(binary.BigEndian.Uint32(data[24:])),
		Attempts: binary.BigEndian.Uint16(data[28:]),
		Records:  data[RunHeaderBytes:],
	}
	const leastRecordBytes = 2
	if r.Count < 1 || r.Count > len(r.Records)/leastRecordBytes {
		return message.Run{}, fmt.Errorf("%w: %d records in %d bytes", ErrMalformed, r.Count, len(r.Records))
	}
	return r, nil
}

// AppendWithdrawn appends a FrameWithdrawn, which holds a u32 partition. None of
// that partition's earlier runs is in flight any longer.
func AppendWithdrawn(dst []byte, p message.Partition) []byte {
	return binary.BigEndian.AppendUint32(AppendFrameHeader(dst, FrameWithdrawn, 4), uint32(p))
}

// ParseWithdrawn reads the data of a FrameWithdrawn.
func ParseWithdrawn(data []byte) (message.Partition, error) {
	if len(data) != 4 || binary.BigEndian.Uint32(data) >= message.MaxPartitions {
		return 0, fmt.Errorf("%w: %.8q is not a partition", ErrMalformed, data)
	}
	return message.Partition(binary.BigEndian.Uint32(data)), nil
}

// SpanBytes is the size of each span in FIN_BATCH:
//
//	u64 first id | u32 count
const SpanBytes = 12

// AppendFinBatch appends a whole FIN_BATCH command. It may name at most
// max_rdy_count ids.
func AppendFinBatch(dst []byte, spans []message.Span) []byte {
	dst = append(dst, CmdFinBatch+"\n"...)
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(spans)*SpanBytes))
	for _, s := range spans {
		dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, uint64(s.First)), s.Count)
	}
	return dst
}

// ParseSpans appends to dst the spans of a FIN_BATCH body, which may name at
// most limit ids.
func ParseSpans(dst []message.Span, body []byte, limit int) ([]message.Span, error) {
	if len(body)%SpanBytes != 0 {
		return dst, fmt.Errorf("%w: %d bytes is not a whole number of spans", ErrMalformed, len(body))
	}
	for left := int64(limit); len(body) > 0; body = body[SpanBytes:] {
		s := message.Span{First: message.ID(binary.BigEndian.Uint64(body)), Count: binary.BigEndian.Uint32(body[8:])}
		if left -= int64(s.Count); left < 0 {
			return dst, fmt.Errorf("%w: spans name more than %d messages", ErrMalformed, limit)
		}
		dst = append(dst, s)
	}
	return dst, nil
}
