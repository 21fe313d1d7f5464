package trace

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"time"

	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"example.com/strand/internal/message"
)

// newSpan describes a step of count messages, from id on, as a span of no duration.
//
// The ids are computed, so that nodes agree on them with nothing passed along. A trace id is the low
// half of the span's; a message without one is a trace of its own. A publish is the parent of its
// message's other steps.
func newSpan(e *Event, id message.ID, count uint64) *otlp.Span {
	digest := sha256.Sum256(append(binary.BigEndian.AppendUint64(nil, uint64(id)), e.Topic...))
	span := &otlp.Span{
		TraceId:           digest[:16],
		SpanId:            digest[16:24],
		Name:              string(e.Step) + " " + e.Topic,
		Kind:              otlp.Span_SPAN_KIND_INTERNAL,
		StartTimeUnixNano: uint64(e.Time),
		EndTimeUnixNano:   uint64(e.Time),
		Attributes:        attributes(e, id, count),
	}
	if e.TraceID != 0 {
		span.TraceId = binary.BigEndian.AppendUint64(make([]byte, 8, 16), uint64(e.TraceID))
	}
	if e.Step != Published {
		span.ParentSpanId, span.SpanId = span.SpanId, binary.BigEndian.AppendUint64(nil, rand.Uint64()|1)
	}
	switch e.Step {
	case Published:
		span.Kind = otlp.Span_SPAN_KIND_PRODUCER
	case Delivered:
		span.Kind = otlp.Span_SPAN_KIND_CONSUMER
	case TimedOut, Expired, DeadLettered:
		span.Status = &otlp.Status{Code: otlp.Status_STATUS_CODE_ERROR, Message: string(e.Reason)}
	}
	return span
}

// attributes uses OpenTelemetry's names for messaging where there is one.
func attributes(e *Event, id message.ID, count uint64) []*common.KeyValue {
	all := append(make([]*common.KeyValue, 0, 10),
		text("messaging.system", "strand"),
		text("messaging.operation.name", string(e.Step)),
		text("messaging.destination.name", e.Topic),
	)
	if id != 0 {
		all = append(all,
			text("messaging.destination.partition.id", strconv.Itoa(int(id.Partition()))),
			text("messaging.message.id", strconv.FormatUint(uint64(id), 10)),
			number("strand.offset", int64(id.Offset())),
		)
	}
	if count > 1 {
		all = append(all, number("messaging.batch.message_count", int64(count)))
	}
	if e.Channel != "" {
		all = append(all, text("messaging.consumer.group.name", e.Channel))
	}
	if e.Host != "" {
		all = append(all, text("messaging.client.id", boundedText(e.Host)))
	}
	if e.TraceID != 0 {
		all = append(all, text("strand.trace_id", strconv.FormatUint(uint64(e.TraceID), 10)))
	}
	if e.Attempts != 0 {
		all = append(all, number("strand.attempts", int64(e.Attempts)))
	}
	if e.Due != 0 {
		all = append(all, text("strand.due", time.Unix(0, e.Due).UTC().Format(time.RFC3339Nano)))
	}
	if e.Reason != "" {
		all = append(all, text("strand.reason", string(e.Reason)))
	}
	return all
}

func text(key, value string) *common.KeyValue {
	return &common.KeyValue{Key: key, Value: &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: value}}}
}

func number(key string, value int64) *common.KeyValue {
	return &common.KeyValue{Key: key, Value: &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: value}}}
}
