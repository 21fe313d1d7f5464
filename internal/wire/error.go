package wire

import (
	"fmt"
	"strings"
)

// Code is the first word of an error frame.
type Code string

// The codes of both NSQ dialects that Strand sends.
const (
	BadProtocol          Code = "E_BAD_PROTOCOL"
	Invalid              Code = "E_INVALID"
	BadTopic             Code = "E_BAD_TOPIC"
	BadChannel           Code = "E_BAD_CHANNEL"
	BadPartition         Code = "E_BAD_PARTITION"
	BadMessage           Code = "E_BAD_MESSAGE"
	BadBody              Code = "E_BAD_BODY"
	IdentifyFailed       Code = "E_IDENTIFY_FAILED"
	FinFailed            Code = "E_FIN_FAILED"
	ReqFailed            Code = "E_REQ_FAILED"
	TouchFailed          Code = "E_TOUCH_FAILED"
	PubFailed            Code = "E_PUB_FAILED" // may or may not be stored
	MpubFailed           Code = "E_MPUB_FAILED"
	DpubFailed           Code = "E_DPUB_FAILED"
	SubFailed            Code = "E_SUB_FAILED"
	TopicNotExist        Code = "E_TOPIC_NOT_EXIST"
	NotLeader            Code = "E_FAILED_ON_NOT_LEADER"
	NotWritable          Code = "E_FAILED_ON_NOT_WRITABLE"
	ExtNotSupported      Code = "E_EXT_NOT_SUPPORT"
	ChannelNotRegistered Code = "E_SUB_CHANNEL_NOT_REGISTERED"
	InvalidJSONHeader    Code = "E_INVALID_JSON_HEADER"
	InvalidTraceID       Code = "INVALID_TRACE_ID"
	CreateTopicFailed    Code = "E_CREATE_TOPIC_FAILED"
)

// Codes that refuse a client. The command was not carried out, and the connection
// closes, unless it is native and was refused one topic.
const (
	AuthFirst    Code = "E_AUTH_FIRST"   // it has not logged in
	AuthFailed   Code = "E_AUTH_FAILED"  // its secret is wrong, or no longer holds
	Unauthorized Code = "E_UNAUTHORIZED" // it lacks the right
	// AuthError says nothing of the secret, and a later try may pass: the auth
	// server is out, or logins are being slowed.
	AuthError Code = "E_AUTH_ERROR"
	// TooManyConnections says that the node or the vhost is full, and a later try may pass.
	TooManyConnections Code = "E_TOO_MANY_CONNECTIONS"
)

// Codes that only answer PUB_BATCH. The batch was not stored by this attempt.
const (
	DiskFull    Code = "E_DISK_FULL"
	BadSequence Code = "E_BAD_SEQUENCE"
	// StaleRoute means that the topic has grown since the batch was routed. No
	// attempt stored the batch or ever will, so its messages are routed afresh.
	StaleRoute Code = "E_STALE_ROUTE"
)

// Codes of Strand's own, which go to every dialect.
const (
	// ChannelFull means that a channel at its length limit refused a publish, which was not stored.
	ChannelFull Code = "E_CHANNEL_FULL"
	// BadDelay refuses a delay or a TTL. A classic connection gets Invalid instead.
	BadDelay  Code = "E_BAD_DELAY"
	BadFilter Code = "E_BAD_FILTER"
	// FilterMismatch refuses a consumer whose filter, or lack of one, is not its channel's.
	FilterMismatch Code = "E_FILTER_MISMATCH"
	BadOffset      Code = "E_BAD_OFFSET"
	// NotSole refuses a start that would move a channel under other consumers.
	NotSole Code = "E_NOT_SOLE_CONSUMER"
)

// Error is the content of an error frame.
type Error struct {
	Code Code
	Text string
}

// Errorf returns an Error with formatted text.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// ParseError splits an error frame's data.
func ParseError(data []byte) *Error {
	code, text, _ := strings.Cut(string(data), " ")
	return &Error{Code(code), text}
}

func (e *Error) Error() string { return string(e.Code) + " " + e.Text }
