package nsqserver

import (
	"errors"
	"strings"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/auth"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// errorStyle is how a command's failure is told.
type errorStyle struct {
	dialect  dialect
	fallback wire.Code // for an error that has no code of its own
	brittle  bool      // the client cannot go on after any error
	topic    string    // a full name, which the client knows by its local one
}

func (c *conn) style(fallback wire.Code) errorStyle {
	// pynsq fails every pending publish on one error, and would then match their answers to later ones.
	return errorStyle{c.dialect, fallback, strings.HasPrefix(c.client.UserAgent, "pynsq"), c.topic.full}
}

// never follows every dialect.
const never = native + 1

var codes = []struct {
	err  error
	code wire.Code
	from dialect // earlier dialects do not know the code, and look further
	open dialect // the connection closes in earlier dialects
}{
	{auth.ErrNoCredentials, wire.AuthFirst, classic, never},
	{auth.ErrBadLogin, wire.AuthFailed, classic, never},
	{auth.ErrUnavailable, wire.AuthError, classic, never},
	{auth.ErrTooManyConnections, wire.TooManyConnections, classic, never},
	{auth.ErrForbidden, wire.Unauthorized, classic, native},
	{catalog.ErrVhostNotFound, wire.Unauthorized, classic, native},
	{broker.ErrBadTopic, wire.BadTopic, classic, native},
	{broker.ErrBadChannel, wire.BadChannel, classic, native},
	{broker.ErrBadPartition, wire.BadPartition, classic, native},
	{broker.ErrEmpty, wire.BadMessage, classic, partitioned},
	{broker.ErrTooBig, wire.BadMessage, classic, partitioned},
	{message.ErrMalformed, wire.BadBody, classic, partitioned},
	{message.ErrHeaders, wire.InvalidJSONHeader, classic, partitioned},
	{message.ErrTraceID, wire.InvalidTraceID, classic, partitioned},
	{broker.ErrNotExtended, wire.ExtNotSupported, classic, partitioned},
	{broker.ErrDelay, wire.BadDelay, partitioned, partitioned},
	{broker.ErrDelay, wire.Invalid, classic, classic},
	{broker.ErrFull, wire.ChannelFull, classic, classic},
	{broker.ErrFilter, wire.FilterMismatch, classic, partitioned},
	{broker.ErrNotSole, wire.NotSole, classic, partitioned},
	{message.ErrStart, wire.BadOffset, classic, partitioned},
	{catalog.ErrTopicNotFound, wire.TopicNotExist, classic, partitioned},
	{catalog.ErrChannelNotFound, wire.ChannelNotRegistered, partitioned, native},
	{broker.ErrUnavailable, wire.NotWritable, partitioned, partitioned},
	{broker.ErrNotWritable, wire.NotWritable, partitioned, partitioned},
	{admin.ErrUnavailable, wire.NotWritable, partitioned, partitioned},
	{broker.ErrNotLeader, wire.NotLeader, partitioned, partitioned},
	{broker.ErrRegrown, wire.StaleRoute, native, native},
	// A stock producer looks the topic up again, and its next connection is younger than the growth.
	{broker.ErrRegrown, wire.NotLeader, partitioned, native},
	{broker.ErrDiskFull, wire.DiskFull, native, native},
	{broker.ErrSequence, wire.BadSequence, native, native},
}

// refusal translates an error of the broker's. A refused subscription closes its connection, fatal or not.
func (s errorStyle) refusal(err error) (refusal *wire.Error, fatal bool) {
	code, open := s.fallback, partitioned
	for _, c := range codes {
		if s.dialect >= c.from && errors.Is(err, c.err) {
			code, open = c.code, c.open
			break
		}
	}
	text := strings.ReplaceAll(err.Error(), s.topic, message.LocalName(s.topic))
	return &wire.Error{Code: code, Text: text}, s.dialect < open || s.brittle
}

// refuse answers a command that failed. It returns the refusal if that ends the connection.
func (c *conn) refuse(fallback wire.Code, err error) error {
	refusal, fatal := c.style(fallback).refusal(err)
	if fatal {
		return refusal
	}
	c.replies.add(reply{refusal: refusal})
	return nil
}
