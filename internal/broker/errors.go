package broker

import (
	"errors"
	"strings"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
)

// Errors that doors translate, beside those of catalog and message. A publish to
// one partition that ends in one of these was not stored by that attempt. After
// any other, or if its keys led to several partitions, it may have been.
var (
	ErrBadTopic     = admin.ErrBadTopic
	ErrBadChannel   = admin.ErrBadChannel
	ErrBadPartition = errors.New("no such partition")
	ErrEmpty        = errors.New("message body is empty")
	ErrTooBig       = errors.New("message is too big")
	ErrNotExtended  = errors.New("topic was made with extend=false and takes no headers")
	ErrDelay        = errors.New("bad delay or TTL")
	ErrFull         = partition.ErrFull
	ErrNoDamage     = admin.ErrNoDamage
	ErrDiskFull     = segment.ErrNoSpace
	ErrSequence     = partition.ErrSequence
	ErrUnavailable  = partition.ErrClosed
	ErrNotLeader    = partition.ErrNotLeader
	ErrNotWritable  = partition.ErrNotWritable
	ErrRegrown      = partition.ErrRegrown
)

// Reasons for refusing a consumer. ErrFilter can also end a subscription.
var (
	ErrFilter  = partition.ErrFilter
	ErrNotSole = errors.New("only a channel's sole consumer can choose where it starts")
)

// ErrInDoubt ends a publish that may or may not be stored.
var ErrInDoubt = partition.ErrInDoubt

// passing are the refusals that another try may get past.
var passing = []error{ErrUnavailable, ErrNotLeader, ErrNotWritable}

// refusals are the errors that keep their identity between nodes, by their place here.
var refusals = []error{ErrUnavailable, ErrNotLeader, ErrNotWritable, ErrRegrown, ErrSequence, ErrDiskFull, ErrTooBig, ErrFull}

func indexIn(errs []error, err error) int {
	for i, known := range errs {
		if errors.Is(err, known) {
			return i
		}
	}
	return -1
}

// remoteError is another node's refusal.
type remoteError struct {
	kind error
	text string
}

func (e remoteError) Error() string {
	if errors.Is(e.kind, ErrInDoubt) && !strings.Contains(e.text, ErrInDoubt.Error()) {
		return ErrInDoubt.Error() + ": " + e.text
	}
	return e.text
}

func (e remoteError) Unwrap() error { return e.kind }
