package broker

import (
	"log/slog"
	"time"

	"example.com/strand/internal/delay"
	"example.com/strand/internal/peer"
	"example.com/strand/internal/trace"
)

// Config is a node's limits and policies. Start from DefaultConfig.
type Config struct {
	MaxMsgSize  int // of one message's body
	MaxBodySize int // of one batch

	MaxRdyCount   int
	MsgTimeout    time.Duration // unless the consumer asks for another
	MaxMsgTimeout time.Duration
	MaxReqTimeout time.Duration // longer requeue delays are cut to this, and longer publish delays refused

	// A message waits in the delayed index, and not in memory, if its delay is
	// over ReqToEndThreshold or the node has MaxDelayedInMemory others waiting,
	// beside a small allowance for each channel.
	ReqToEndThreshold  time.Duration
	MaxDelayedInMemory int
	// MaxConfirmWin is the fewest messages in a loop of short requeues that can throttle a channel.
	MaxConfirmWin int
	// OpenDelays opens a partition's delayed index. If it is nil, all delays wait in memory.
	OpenDelays delay.Opener

	// AutoCreate lets publishing and subscribing create a missing topic.
	AutoCreate bool
	// Retention is how long finished messages are kept, unless the topic says.
	Retention time.Duration
	// SegmentBytes trades the number of files against the time to recover one.
	SegmentBytes int64
	// CacheBytes bounds the batches kept in memory for consumers. Those who lag
	// by more read the files.
	CacheBytes int64
	// MaxHeldMessages bounds the messages that wait behind a key or for a
	// delay. At the bound, channels read no further until some are finished.
	MaxHeldMessages int

	// CatchUpRate is how many bytes a second the node reads for replicas that
	// are far behind, so that they leave room for live traffic.
	CatchUpRate int64

	// Dial reaches other nodes. It is nil for a standalone node.
	Dial peer.Dialer
	// PeerKey is what the cluster's programs must prove when they call. With none, they must be on loopback.
	PeerKey *peer.Key

	Wall   func() time.Time // for timestamps; timeouts use the monotonic clock
	Logger *slog.Logger
	Trace  *trace.Log // nil traces nothing
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config {
	return Config{
		MaxMsgSize:         1 << 20,
		MaxBodySize:        5 << 20,
		MaxRdyCount:        2500,
		MsgTimeout:         time.Minute,
		MaxMsgTimeout:      15 * time.Minute,
		MaxReqTimeout:      72 * time.Hour,
		ReqToEndThreshold:  10 * time.Minute,
		MaxDelayedInMemory: 50_000,
		MaxConfirmWin:      500,
		AutoCreate:         true,
		Retention:          72 * time.Hour,
		SegmentBytes:       64 << 20,
		CacheBytes:         16 << 20,
		MaxHeldMessages:    1_200_000,
		CatchUpRate:        64 << 20,
		Wall:               time.Now,
		Logger:             slog.Default(),
	}
}
