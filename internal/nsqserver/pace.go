package nsqserver

import (
	"syscall"
	"time"
)

// A stock consumer writes each FIN by itself. Reading and refilling them one
// by one costs several system calls a message, so while it answers quickly and
// has plenty in hand, the reader naps and then takes them together.
const (
	napTime      = time.Millisecond
	napAfterFins = 16  // in napTime
	napInFlight  = 256 // enough to outlast a nap
	// napLowWater keeps the FINs from waking the network poller meanwhile.
	napLowWater = readBufferBytes / 2
)

// pace measures how quickly FINs come.
type pace struct {
	since time.Time
	fins  int
}

// beforeRead runs when the input has run dry.
func (c *conn) beforeRead() {
	c.passFins()
	if c.pace.fins < napAfterFins {
		return
	}
	now := time.Now()
	quick := now.Sub(c.pace.since)*napAfterFins <= time.Duration(c.pace.fins)*napTime
	c.pace = pace{since: now}
	if quick && c.sub.InFlight() >= napInFlight {
		c.socket.setLowWater(napLowWater)
		time.Sleep(napTime)
		c.socket.setLowWater(1)
	}
}

// setLowWater sets how many bytes make the socket readable.
func (s *socket) setLowWater(bytes int) {
	if c, ok := s.Conn.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			// It fails only on a socket that is closed.
			_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
		}
	}
}
