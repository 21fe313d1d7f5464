package nsqserver

import (
	"errors"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// errorStyle is how a command's failure is told.
type errorStyle struct {
	dialect  dialect
	fallback wire.Code // for an error that has no code of its own
}

var codes = []struct {
	err  error
	code wire.Code
	from dialect // earlier dialects do not know the code, and get the fallback
	// fatal closes a partitioned connection. Every error closes a classic
	// one, and none of these a native one.
	fatal bool
}{
	{broker.ErrBadTopic, wire.BadTopic, classic, true},
	{broker.ErrBadChannel, wire.BadChannel, classic, true},
	{broker.ErrBadPartition, wire.BadPartition, classic, true},
	{broker.ErrEmpty, wire.BadMessage, classic, true},
	{broker.ErrTooBig, wire.BadMessage, classic, true},
	{message.ErrMalformed, wire.BadBody, classic, true},
	{message.ErrHeaders, wire.InvalidJSONHeader, classic, false},
	{message.ErrTraceID, wire.InvalidTraceID, classic, false},
	{broker.ErrNotExtended, wire.ExtNotSupported, classic, false},
	{catalog.ErrTopicNotFound, wire.TopicNotExist, classic, false},
	{catalog.ErrChannelNotFound, wire.ChannelNotRegistered, partitioned, true},
	{broker.ErrUnavailable, wire.NotWritable, partitioned, false},
	{broker.ErrNotWritable, wire.NotWritable, partitioned, false},
	{admin.ErrUnavailable, wire.NotWritable, partitioned, false},
	{broker.ErrNotLeader, wire.NotLeader, partitioned, false},
	{broker.ErrRegrown, wire.StaleRoute, native, false},
	// A stock producer looks the topic up again, and its next connection is younger than the growth.
	{broker.ErrRegrown, wire.NotLeader, partitioned, true},
	{broker.ErrDiskFull, wire.DiskFull, native, false},
	{broker.ErrSequence, wire.BadSequence, native, false},
}

// refusal translates an error of the broker's.
func (s errorStyle) refusal(err error) (refusal *wire.Error, fatal bool) {
	code := s.fallback
	for _, c := range codes {
		if s.dialect >= c.from && errors.Is(err, c.err) {
			code, fatal = c.code, c.fatal
			break
		}
	}
	return &wire.Error{Code: code, Text: err.Error()}, s.dialect == classic || s.dialect == partitioned && fatal
}

// refuse answers a command that failed. It returns the refusal if that ends the connection.
func (c *conn) refuse(fallback wire.Code, err error) error {
	refusal, fatal := errorStyle{c.dialect, fallback}.refusal(err)
	if fatal {
		return refusal
	}
	c.replies.add(reply{refusal: refusal})
	return nil
}
