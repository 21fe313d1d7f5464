package peer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// maxQueueBytes bounds what waits behind the write in progress. The largest
	// frame must fit on top of an ordinary backlog.
	maxQueueBytes = MaxFrameBytes + 192<<20
	// readBufferBytes is small, so that little of a large payload is copied.
	readBufferBytes = 16 << 10

	closeGrace    = time.Second
	farewellGrace = 250 * time.Millisecond
)

var errBacklog = fmt.Errorf("the other side reads too slowly: over %d MiB wait to be sent", maxQueueBytes>>20)

// Conn carries frames both ways, in order, over a connection whose handshake
// is done. Its methods may be called concurrently.
type Conn struct {
	socket  net.Conn
	in      watchedReader
	workers sync.WaitGroup
	ending  chan struct{} // closed once cause and grace are set
	cause   error
	grace   time.Duration // how long the queue may take to drain

	mu     sync.Mutex
	wake   sync.Cond // the writer waits here for frames or the seal
	queue  queue
	sealed bool // nothing more is queued
	spoke  bool // Send was called since the last tick
}

// NewConn takes over socket and starts sending heartbeats. The caller must
// call Run or Close.
func NewConn(socket net.Conn) *Conn {
	c := &Conn{socket: socket, ending: make(chan struct{})}
	c.in.from = socket
	c.wake.L = &c.mu
	c.workers.Go(c.write)
	c.workers.Go(func() {
		c.keepAlive()
		c.hangUp()
	})
	return c
}

// Send queues a frame whose payload is the parts joined, and reports whether
// the connection took it. It never blocks. The bytes of the parts must not
// change afterwards; the slice that lists them may.
//
// A frame over MaxFrameBytes, or a backlog of 512 MiB, ends the connection.
func (c *Conn) Send(kind Kind, parts ...[]byte) bool {
	if kind < FirstKind {
		panic("peer: Send of a kind below FirstKind")
	}
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > MaxFrameBytes {
		c.dismiss(fmt.Errorf("cannot send a frame of %d bytes: the limit is %d", size, MaxFrameBytes))
		return false
	}

	c.mu.Lock()
	sealed, fits := c.sealed, c.queue.bytes+size <= maxQueueBytes
	if !sealed && fits {
		c.queue.add(kind, size, parts...)
		c.spoke = true
	}
	c.mu.Unlock()
	switch {
	case sealed:
		return false
	case !fits:
		c.abort(errBacklog)
		return false
	}
	c.wake.Signal()
	return true
}

// Run hands each frame to receive, which may keep the payload, until the
// connection ends. It then closes the connection and returns the cause, never
// nil: ErrSilent, net.ErrClosed after Close, an error from receive, a garbled
// frame, or the other side's leaving. The other side is told of an error from
// receive and of a garbled frame, and its Run returns that reason.
//
// Run is called at most once.
func (c *Conn) Run(receive func(Kind, []byte) error) error {
	in := bufio.NewReaderSize(&c.in, readBufferBytes)
	for !c.ended() {
		kind, payload, err := readFrame(in)
		switch {
		case c.ended(): // hangUp is reading too, so the stream has gaps
		case errors.Is(err, errGarbled):
			c.dismiss(err)
		case err != nil:
			c.abort(err)
		case kind == kindFarewell:
			c.abort(fmt.Errorf("the other side hung up: %s", printable(string(payload))))
		case kind != kindHeartbeat:
			if err := receive(kind, payload); err != nil {
				c.dismiss(err)
			}
		}
	}
	c.workers.Wait()
	return c.cause
}

// Close sends what is already queued, for at most a second, and closes the
// connection. It does not wait for Run, so receive may call it.
func (c *Conn) Close() {
	c.leave()
	c.workers.Wait()
}

// leave begins an orderly end. Like abort and dismiss, it does not block.
func (c *Conn) leave() { c.end(net.ErrClosed, closeGrace, nil) }

// abort ends the connection at once, dropping what is queued.
func (c *Conn) abort(cause error) { c.end(cause, 0, nil) }

// dismiss ends the connection and tries to tell the other side why.
func (c *Conn) dismiss(cause error) { c.end(cause, farewellGrace, []byte(printable(cause.Error()))) }

// end keeps the first cause that it is given.
func (c *Conn) end(cause error, grace time.Duration, farewell []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended() {
		return
	}
	if grace == 0 {
		c.queue = queue{}
	}
	if farewell != nil {
		c.queue.add(kindFarewell, len(farewell), farewell)
	}
	c.cause, c.grace, c.sealed = cause, grace, true
	close(c.ending)
	c.wake.Signal()
}

func (c *Conn) ended() bool {
	select {
	case <-c.ending:
		return true
	default:
		return false
	}
}

// write sends what is queued until the queue is sealed and empty.
func (c *Conn) write() {
	var (
		e     encoder
		taken queue
	)
	for c.take(&taken) {
		if e.write(c.socket, &taken) != nil {
			// Run finds the cause, for a farewell may still be waiting to be read.
			c.mu.Lock()
			c.queue, c.sealed = queue{}, true
			c.mu.Unlock()
			return
		}
		taken.reset()
	}
	if closeWrite(c.socket) != nil {
		c.socket.Close()
	}
}

func closeWrite(socket net.Conn) error {
	if tcp, ok := socket.(interface{ CloseWrite() error }); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

// take waits for frames and swaps them for the empty queue q.
func (c *Conn) take(q *queue) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue.frames) == 0 && !c.sealed {
		c.wake.Wait()
	}
	c.queue, *q = *q, c.queue
	return len(q.frames) > 0
}

// hangUp closes the socket when the other side has, or the grace is over.
// Closing sooner would answer its next byte with a TCP reset, which throws
// away whatever of ours the kernel has yet to deliver.
func (c *Conn) hangUp() {
	if c.grace > 0 && c.socket.SetDeadline(time.Now().Add(c.grace)) == nil {
		_, _ = io.Copy(io.Discard, c.socket) // any error is the end that we wait for
	}
	c.socket.Close()
}
