package nsq

import (
	"errors"
	"fmt"

	"example.com/strand/internal/filter"
	"example.com/strand/internal/wire"
)

// Every error from a publish matches exactly one of these under errors.Is.
var (
	// ErrRefused means that the message was not stored and never will be.
	ErrRefused = errors.New("refused")
	// ErrOutcomeUnknown means that the message may or may not be stored.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrClosed means that nothing was done, because Stop was called.
	ErrClosed = errors.New("stopped")
)

var (
	// ErrStopped is another name for ErrClosed.
	ErrStopped = ErrClosed
	// ErrEarlierFailed is the cause when a message fails because an earlier one
	// with its key did.
	ErrEarlierFailed = errors.New("an earlier message with the same key failed")
	// ErrChannelFull is the cause of ErrRefused when a channel is at its length limit.
	ErrChannelFull = errors.New("a channel is full")
	// ErrNotConnected is the cause when a producer has been given no address.
	ErrNotConnected = errors.New("not connected: call ConnectToNSQLookupd first")
	// ErrAlreadyConnected is returned by ConnectToNSQD for an address in use.
	ErrAlreadyConnected = errors.New("already connected")
)

// The reasons for which a broker turns a consumer away, and will again until
// someone acts. The error that wraps one has the broker's words.
var (
	// ErrBadFilter means that Config.ExtFilter is not a valid filter.
	ErrBadFilter = filter.ErrInvalid
	// ErrFilterMismatch means that the channel keeps another filter, or none.
	ErrFilterMismatch = errors.New("the consumer's filter is not its channel's")
	// ErrConsumeOffset means that the channel was not moved as SetConsumeOffset
	// asked, usually because it has other consumers.
	ErrConsumeOffset = errors.New("cannot move the channel")
)

// ErrProtocol is an error that the broker sent. Find it with errors.As.
type ErrProtocol struct {
	Reason string // a code such as E_DISK_FULL, then text
}

func (e ErrProtocol) Error() string { return e.Reason }

func protocolErrorf(code wire.Code, format string, args ...any) error {
	return ErrProtocol{wire.Errorf(code, format, args...).Error()}
}

// ErrIdentify reports a server that will not work with this client or its
// Config. Trying again does not help.
type ErrIdentify struct {
	Reason string
}

func (e ErrIdentify) Error() string { return "failed to IDENTIFY: " + e.Reason }

// IsTopicNotExist reports whether the broker said that the topic is missing.
func IsTopicNotExist(err error) bool { return codeOf(err) == wire.TopicNotExist }

// IsFailedOnNotLeader reports whether the node did not lead the partition.
func IsFailedOnNotLeader(err error) bool { return codeOf(err) == wire.NotLeader }

// IsFailedOnNotWritable reports whether the partition took no writes.
func IsFailedOnNotWritable(err error) bool { return codeOf(err) == wire.NotWritable }

func codeOf(err error) wire.Code {
	e, _ := errors.AsType[ErrProtocol](err)
	return wire.ParseError([]byte(e.Reason)).Code
}

func incompatible(err error) bool {
	_, ok := errors.AsType[ErrIdentify](err)
	return ok
}

// nameRefusal wraps the broker's refusal of a consumer in its exported reason, if it has one.
func nameRefusal(err error) error {
	switch codeOf(err) {
	case wire.BadFilter:
		return fmt.Errorf("%w: %w", ErrBadFilter, err)
	case wire.FilterMismatch:
		return fmt.Errorf("%w: %w", ErrFilterMismatch, err)
	case wire.BadOffset, wire.NotSole:
		return fmt.Errorf("%w: %w", ErrConsumeOffset, err)
	}
	return err
}

// turnedAway reports whether waiting alone will not get a consumer subscribed.
func turnedAway(err error) bool {
	return incompatible(err) || denied(err) || codeOf(err) == wire.ExtNotSupported ||
		errors.Is(err, ErrBadFilter) || errors.Is(err, ErrFilterMismatch) || errors.Is(err, ErrConsumeOffset)
}

func refused(cause error) error {
	if errors.Is(cause, ErrClosed) {
		return ErrClosed
	}
	if codeOf(cause) == wire.ChannelFull {
		return fmt.Errorf("%w: %w: %w", ErrRefused, ErrChannelFull, cause)
	}
	return fmt.Errorf("%w: %w", ErrRefused, cause)
}

func unknown(cause error) error {
	if errors.Is(cause, ErrClosed) {
		return fmt.Errorf("%w: stopped before the broker answered", ErrOutcomeUnknown)
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause)
}

// gaveUp adds to the reason for giving up what had been going wrong, if known.
func gaveUp(reason, trouble error) error {
	if trouble == nil {
		return reason
	}
	return fmt.Errorf("%w; last error: %w", reason, trouble)
}
