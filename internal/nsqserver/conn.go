package nsqserver

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"sync"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/message"
	"example.com/strand/internal/peer"
	"example.com/strand/internal/quota"
	"example.com/strand/internal/wire"
)

const (
	// readBufferBytes is also the limit on a command line.
	readBufferBytes  = 16 << 10
	defaultHeartbeat = 30 * time.Second
)

// dialect decides how ids are written and which errors close the connection.
type dialect uint8

const (
	classic dialect = iota
	partitioned
	native // Strand's client
)

// conn is one client. One goroutine reads its commands and never waits for a
// disk, a second writes the replies, and once it subscribes a third delivers.
type conn struct {
	*Server
	socket  *socket
	replies replies
	routes  routes
	workers sync.WaitGroup
	login

	writeMu sync.Mutex
	out     io.Writer

	// The rest belongs to the reading goroutine.
	in        *bufio.Reader
	tls       *tls.Conn // nil in the clear
	words     [][]byte
	client    broker.Client
	dialect   dialect
	session   session
	publisher *broker.Publisher
	topic     topicName // of the last command that named one
	names     map[string]topicName
	sub       *broker.Subscription
	hexIDs    bool           // fixed at SUB
	closing   bool           // CLS was read
	delivered chan struct{}  // closed once the last message is written
	fins      []message.Span // read, but not yet passed on
	pace      pace
}

func newConn(s *Server, socket *socket) *conn {
	c := &conn{Server: s, socket: socket}
	c.socket.beforeRead = c.beforeRead
	c.in, c.out = bufio.NewReaderSize(c.socket, quota.SmallBytes), c.socket
	c.client = broker.Client{RemoteAddress: socket.RemoteAddr().String(), Connected: s.limits.Wall(), Revision: s.broker.Catalog().Revision()}
	c.routes.c = c
	c.replies.init(socket.unconfirmed)
	return c
}

func (c *conn) serve() {
	heartbeat := min(defaultHeartbeat, c.config.MaxHeartbeatInterval)
	c.socket.patience = 2 * heartbeat
	magic, err := wire.Borrow(c.in, len(wire.Magic))
	if string(magic) == peer.Magic {
		read, _ := c.in.Peek(c.in.Buffered())
		c.broker.ServePeer(c.socket.Conn, io.MultiReader(bytes.NewReader(read), c.socket.Conn))
		return
	}
	c.workers.Go(c.writeReplies)
	c.setHeartbeat(heartbeat)
	if err == nil {
		err = c.readCommands(string(magic))
	}
	c.passFins()
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		c.logClosing(refusal)
		c.replies.add(reply{refusal: refusal, last: true})
	}
	c.socket.windDown()
	if c.sub != nil {
		c.sub.Close()
	}
	if c.publisher != nil {
		c.publisher.Close()
	}
	if c.settled() {
		c.release()
	}
	c.routes.close()
	c.replies.close()
	c.workers.Wait()
	if c.tls != nil {
		_ = c.tls.CloseWrite() // the client may have gone
	}
	c.socket.close()
}

func (c *conn) setHeartbeat(interval time.Duration) {
	c.session.heartbeat = interval
	if c.socket.patience = 2 * interval; c.dialect != classic {
		c.socket.patience = 3 * interval
	}
	c.replies.beatEvery(interval)
}

// readCommands returns a *wire.Error if the client is to be told why it ended.
func (c *conn) readCommands(magic string) error {
	if magic != wire.Magic {
		return wire.Errorf(wire.BadProtocol, "the connection began with %q, not %q", magic, wire.Magic)
	}
	if err := c.greet(); err != nil {
		return err
	}
	for {
		_, err := c.in.Peek(1)
		if refusal := c.expelled.Load(); refusal != nil {
			return c.unasked(refusal)
		} else if err != nil {
			return err
		}
		if err = c.command(); err == nil {
			if c.socket.filled {
				c.widen(nil)
			}
			continue
		}
		if refusal := c.expelled.Load(); refusal != nil {
			return refusal
		} else if endOfInput(err) {
			return wire.Errorf(wire.Invalid, "the connection ended in the middle of a command")
		}
		return err
	}
}

// unasked returns a refusal that answers no command, unless the client may be a stock
// producer: go-nsq's panics at such a frame. It learns why when it connects again.
func (c *conn) unasked(refusal *wire.Error) error {
	if c.sub != nil || c.dialect == native {
		return refusal
	}
	c.logClosing(refusal)
	return nil
}

func (c *conn) logClosing(refusal *wire.Error) {
	c.limits.Logger.Info("closing a connection", "client", c.client.RemoteAddress, "error", refusal)
}

func endOfInput(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// readWords reads a command line. The words are valid until the next read.
func (c *conn) readWords() ([][]byte, error) {
	line, err := c.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		if c.widen(line) {
			return c.readWords()
		}
		return nil, wire.Errorf(wire.Invalid, "a command line is over %d bytes", readBufferBytes)
	} else if err != nil {
		return nil, err
	}
	c.words = c.words[:0]
	for word := range bytes.SplitSeq(bytes.TrimSuffix(line[:len(line)-1], []byte("\r")), []byte(" ")) {
		const maxWords = 8
		if c.words = append(c.words, word); len(c.words) == maxWords {
			break
		}
	}
	return c.words, nil
}
