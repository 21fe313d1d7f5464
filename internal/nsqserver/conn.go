package nsqserver

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/message"
	"example.com/strand/internal/peer"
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

	writeMu sync.Mutex
	out     io.Writer

	// The rest belongs to the reading goroutine.
	in        *bufio.Reader
	words     [][]byte
	client    broker.Client
	dialect   dialect
	session   session
	publisher *broker.Publisher
	topic     string // of the last publish, to save an allocation for each
	sub       *broker.Subscription
	hexIDs    bool           // fixed at SUB
	closing   bool           // CLS was read
	delivered chan struct{}  // closed once the last message is written
	fins      []message.Span // read, but not yet passed on
	pace      pace
}

func newConn(s *Server, netConn net.Conn) *conn {
	c := &conn{Server: s, socket: &socket{Conn: netConn}}
	c.socket.beforeRead = c.beforeRead
	c.in, c.out = bufio.NewReaderSize(c.socket, readBufferBytes), c.socket
	c.client = broker.Client{RemoteAddress: netConn.RemoteAddr().String(), Connected: s.limits.Wall(), Revision: s.broker.Catalog().Revision()}
	c.routes.c = c
	c.replies.init()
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
		c.limits.Logger.Info("closing a connection", "client", c.client.RemoteAddress, "error", refusal)
		c.replies.add(reply{refusal: refusal, last: true})
	}
	c.socket.windDown()
	if c.sub != nil {
		c.sub.Close()
	}
	if c.publisher != nil {
		c.publisher.Close()
	}
	c.routes.close()
	c.replies.close()
	c.workers.Wait()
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
	for {
		if _, err := c.in.Peek(1); err != nil {
			return err
		}
		if err := c.command(); endOfInput(err) {
			return wire.Errorf(wire.Invalid, "the connection ended in the middle of a command")
		} else if err != nil {
			return err
		}
	}
}

func endOfInput(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// readWords reads a command line. The words are valid until the next read.
func (c *conn) readWords() ([][]byte, error) {
	line, err := c.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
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

func (c *conn) command() error {
	if c.sub != nil && !c.hexIDs {
		if handled, err := c.binaryAnswer(); handled || err != nil {
			return err
		}
	}
	words, err := c.readWords()
	if err != nil {
		return err
	}
	verb, args := words[0], words[1:]
	if string(verb) != verbFin {
		c.passFins()
	}
	switch string(verb) {
	case verbFin:
		return c.hexAnswer(verbFin, args)
	case verbReq:
		return c.hexAnswer(verbReq, args)
	case verbTouch:
		return c.hexAnswer(verbTouch, args)
	case "RDY":
		return c.ready(args)
	case "NOP":
		return nil
	case "PUB":
		return c.publish(form{verb: "PUB"}, args)
	case "MPUB":
		return c.publish(form{verb: "MPUB", multi: true}, args)
	case "PUB_TRACE":
		return c.publish(form{verb: "PUB_TRACE", trace: true}, args)
	case "MPUB_TRACE":
		return c.publish(form{verb: "MPUB_TRACE", trace: true, multi: true}, args)
	case "PUB_EXT":
		return c.publish(form{verb: "PUB_EXT", headers: true}, args)
	case "MPUB_EXT":
		return c.publish(form{verb: "MPUB_EXT", headers: true, multi: true}, args)
	case "DPUB":
		return c.publishDelayed(args)
	case "IDENTIFY":
		return c.identify()
	case "AUTH":
		return wire.Errorf(wire.AuthDisabled, "this broker takes no credentials")
	case verbSub, verbSubOrdered, verbSubAdvanced:
		return c.subscribeStock(string(verb), args)
	case "CLS":
		return c.startClose()
	case "INTERNAL_CREATE_TOPIC":
		return c.createTopic(args)
	}
	if c.dialect == native {
		switch string(verb) {
		case wire.CmdPubBatch:
			return c.publishBatch(args)
		case wire.CmdFinBatch:
			return c.finishBatch()
		case wire.CmdReject:
			return c.reject()
		case wire.CmdRoute:
			return c.route(args)
		case wire.CmdSubBatch:
			return c.subscribeBatch(args)
		}
	}
	return wire.Errorf(wire.Invalid, "invalid command %.40q", verb)
}
