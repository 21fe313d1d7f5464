package broker

import (
	"errors"

	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
)

// Errors that doors translate, beside those of catalog and message. A publish to
// one partition that ends in one of these was not stored by that attempt. After
// any other, or if its keys led to several partitions, it may have been.
var (
	ErrBadTopic     = errors.New("bad topic")
	ErrBadChannel   = errors.New("bad channel")
	ErrBadPartition = errors.New("no such partition")
	ErrEmpty        = errors.New("message body is empty")
	ErrTooBig       = errors.New("message is too big")
	ErrNotExtended  = errors.New("topic was made with extend=false and takes no headers")
	ErrNoDamage     = errors.New("no damaged messages are known")
	ErrDiskFull     = segment.ErrNoSpace
	ErrSequence     = partition.ErrSequence
	ErrUnavailable  = partition.ErrClosed
)
