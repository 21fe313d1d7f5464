// Package quota bounds what clients can make a node hold: connections, and the
// memory for what they send and are sent. Every door shares one Node.
package quota

import (
	"errors"
	"sync"
	"time"
)

// Why a connection is refused or cut off.
var (
	ErrFull      = errors.New("the node has all the connections that --max-connections allows")
	ErrHandshake = errors.New("the connection did not log in within --handshake-timeout")
	ErrCrowded   = errors.New("the connection had not logged in, and too many others were waiting to")
	ErrSlow      = errors.New("the connection was too slow, and held memory that others were waiting for")
)

// Config is a node's limits. Start from DefaultConfig.
type Config struct {
	MaxConnections   int // that have logged in, on all doors
	HandshakeTimeout time.Duration

	ReceivingBytes   int64 // of bodies that are part-way read
	UnconfirmedBytes int64 // of publishes that await the disk, and of unwritten replies
	SendingBytes     int64 // of deliveries that are part-way written
	CompressionBytes int64 // of the state of snappy and deflate
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config {
	return Config{
		MaxConnections: 10_000, HandshakeTimeout: 10 * time.Second,
		ReceivingBytes: 48 << 20, UnconfirmedBytes: 64 << 20, SendingBytes: 48 << 20, CompressionBytes: 64 << 20,
	}
}

// Node is what a node has to share out. A connection that holds some of one
// budget waits only for those listed after it, so no wait is circular.
type Node struct {
	Headers, Answers                *Budget // of HTTP
	Receiving, Unconfirmed, Sending *Budget

	config Config

	mu          sync.Mutex
	lobby       []*Seat // those yet to log in, oldest first
	seated      int
	compression int64
	vacancy     chan struct{} // wakes a door that waits for room in the lobby
}

// New returns a node of which nothing is in use.
func New(c Config) *Node {
	const headersBytes, answersBytes = 16 << 20, 32 << 20
	return &Node{
		Headers: newBudget(headersBytes, 2*time.Second), Answers: newBudget(answersBytes, 2*time.Second),
		Receiving: newBudget(c.ReceivingBytes, 5*time.Second), Unconfirmed: newBudget(c.UnconfirmedBytes, time.Second),
		// A consumer that is at work on its messages may not read for a while.
		Sending: newBudget(c.SendingBytes, 10*time.Second),
		config:  c, vacancy: make(chan struct{}, 1),
	}
}

// HandshakeTimeout is how long a door may give one step of a handshake.
func (n *Node) HandshakeTimeout() time.Duration { return n.config.HandshakeTimeout }
