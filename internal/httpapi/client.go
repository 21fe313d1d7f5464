package httpapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"example.com/strand/internal/quota"
)

// Parsed, headers take about their size three times over, and more for each line.
const (
	headerByteWeight, headerLineWeight = 3, 128
	freeHeadersWeight                  = 16 << 10 // takes nothing from the node's budget
	maxHeadersWeight                   = 512 << 10
)

var errHeadersWeight = errors.New("too many header lines")

// client is one connection, and its share of the node's quotas.
type client struct {
	net.Conn
	raw  net.Conn // below any TLS
	seat *quota.Seat

	headers, answers, receiving, unconfirmed *quota.Account

	inRequest     atomic.Bool // its headers have been read
	headersWeight atomic.Int64

	// Only the goroutine that serves it uses these.
	ctx      context.Context // ends with the server, not with the connection
	answer   http.Header
	admitted bool
}

type clientKey struct{}

// clientOf returns nil for a request that no Server took.
func clientOf(r *http.Request) *client {
	c, _ := r.Context().Value(clientKey{}).(*client)
	return c
}

// clients hands out connections that are in the node's lobby.
type clients struct {
	net.Listener
	node *quota.Node
}

func (l clients) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &client{Conn: conn, raw: conn}
	var served net.Conn = c
	if secure, ok := conn.(*tls.Conn); ok {
		c.raw, served = secure.NetConn(), secureClient{c, secure}
	}
	n, cut := l.node, func(error) {
		c.abort()
		quota.Reset(c.raw)
	}
	c.headers, c.answers, c.receiving, c.unconfirmed = n.Headers.Open(cut), n.Answers.Open(cut), n.Receiving.Open(cut), n.Unconfirmed.Open(cut)
	c.unconfirmed.Trust() // its publishes wait for the node, so there is nothing for it to prove
	c.seat = n.Arrive(cut)
	return served, nil
}

// notPlain answers plain HTTP on the HTTPS port.
const notPlain = "HTTP/1.0 400 Bad Request\r\nContent-Type: application/json\r\n\r\n" +
	`{"message":"` + codeTLSRequired + `","detail":"this port speaks HTTPS"}`

// secureClient lets net/http see the TLS below a client, which must be above it to weigh headers.
type secureClient struct {
	*client
	tls *tls.Conn
}

// ConnectionState shakes hands first. If that fails, so does every read.
func (c secureClient) ConnectionState() tls.ConnectionState {
	if plain, ok := errors.AsType[tls.RecordHeaderError](c.tls.Handshake()); ok && plain.Conn != nil {
		_, _ = io.WriteString(plain.Conn, notPlain)
	}
	return c.tls.ConnectionState()
}

func (c *client) base() *client { return c }

func (c *client) accounts() [4]*quota.Account {
	return [...]*quota.Account{c.headers, c.answers, c.receiving, c.unconfirmed}
}

func (c *client) Read(p []byte) (int, error) {
	if c.headersWeight.Load() > maxHeadersWeight {
		return 0, errHeadersWeight // net/http may pass over the first refusal
	}
	n, err := c.Conn.Read(p)
	c.headers.Moved(n)
	c.receiving.Moved(n)
	if err != nil || c.inRequest.Load() {
		return n, err
	}
	head, _, _ := bytes.Cut(p[:n], []byte("\n\r\n"))
	more := int64(len(head)*headerByteWeight + bytes.Count(head, []byte("\n"))*headerLineWeight)
	switch weight := c.headersWeight.Add(more); {
	case weight > maxHeadersWeight:
		return 0, errHeadersWeight
	case weight > freeHeadersWeight && weight-more <= freeHeadersWeight:
		if err := c.headers.Take(maxHeadersWeight); err != nil {
			return 0, err
		}
		c.headers.StartClock()
	}
	return n, nil
}

func (c *client) Write(p []byte) (int, error) {
	if len(p) > quota.SmallBytes {
		c.answers.Hold(2 * len(p)) // the answer, and what it was made from
	}
	c.answers.StartClock()
	defer c.answers.StopClock()
	return c.answers.Write(c.Conn, p)
}

// CloseWrite lets net/http send a refusal that a reset would otherwise overtake.
func (c *client) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func (c *client) Close() error {
	c.abort()
	return c.Conn.Close()
}

func (c *client) abort() {
	for _, a := range c.accounts() {
		a.Abort()
	}
}

// begin starts a request. Until it has logged in, a connection gets just one.
func (c *client) begin(w http.ResponseWriter) {
	c.inRequest.Store(true)
	if c.answer = w.Header(); !c.admitted {
		c.answer.Set("Connection", "close")
	}
}

// settle gives back all that a request held.
func (c *client) settle() {
	for _, a := range c.accounts() {
		a.StopClock()
		a.Hold(0)
		a.Trust()
	}
	c.inRequest.Store(false)
	c.headersWeight.Store(0)
}

// seat admits the connection of a request that has logged in, and waits for room for its answer.
func seat(r *http.Request) error {
	c := clientOf(r)
	if c == nil {
		return nil
	}
	if !c.admitted {
		if err := c.seat.Admit(); err != nil {
			return &failure{http.StatusServiceUnavailable, "TOO_MANY_CONNECTIONS", err.Error()}
		}
		c.admitted = true
		c.answer.Del("Connection")
	}
	room := answerBytes(r)
	if room > 0 && r.ContentLength != 0 {
		// net/http would wait for a body that no route reads, with the room held and no clock running.
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			return &failure{http.StatusBadRequest, "BAD_BODY", "cannot read the body: " + err.Error()}
		}
	}
	if err := c.answers.Take(room); err != nil {
		return &failure{http.StatusServiceUnavailable, "NOT_READY", "the connection is closing"}
	}
	return nil
}

// answerBytes guesses the memory that it takes to build an answer. Clients find their nodes whatever else waits.
func answerBytes(r *http.Request) int {
	switch path := r.URL.Path; {
	case r.Method != http.MethodGet && r.Method != http.MethodHead, path == "/ping", strings.HasSuffix(path, "lookup"):
		return 0
	case strings.HasPrefix(path, "/message"), strings.HasPrefix(path, "/channel/"), path == "/trace":
		return 24 << 20
	}
	return 1 << 20
}
