package localcluster

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/peer"
)

// proxy stands before one member's TCP port, and holds what would cross a cut link.
type proxy struct {
	member   *Member
	links    *links
	memberOf func(catalog.NodeID) *Member
	// life returns a context that ends with the member's process, or nil before the first.
	life func() context.Context

	stop    context.CancelFunc
	serving sync.WaitGroup
}

func (p *proxy) listen() error {
	listener, err := net.Listen("tcp", p.member.TCPAddress)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stop = func() {
		stop()
		_ = listener.Close() // fails only the second time
	}
	p.serving.Go(func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			p.serving.Go(func() { p.serve(ctx, front.(*net.TCPConn)) })
		}
	})
	return nil
}

// close needs the member's process to have ended, which frees what cuts hold.
func (p *proxy) close() {
	p.stop()
	p.serving.Wait()
}

func (p *proxy) serve(ctx context.Context, front *net.TCPConn) {
	hangUp := func() { _ = front.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()

	life := p.life()
	if life == nil {
		return
	}
	conn, err := new(net.Dialer).DialContext(life, "tcp", p.member.listenAddress)
	if err != nil {
		return
	}
	back := conn.(*net.TCPConn)
	defer func() { _ = back.Close() }()

	// Only until the pumps run: they first pass on the process's last words.
	keep := context.AfterFunc(life, hangUp)
	var greeting bytes.Buffer
	caller := p.finder(identify(io.TeeReader(front, &greeting)))
	keep()

	var pumps sync.WaitGroup
	pumps.Go(func() {
		p.pump(life, func() link { return link{caller(), p.member} }, io.MultiReader(&greeting, front), back)
	})
	p.pump(life, func() link { return link{p.member, caller()} }, back, front)
	pumps.Wait()
}

// identify returns the id of whoever is dialling, or zero for a client.
func identify(in io.Reader) catalog.NodeID {
	magic := make([]byte, len(peer.Magic))
	if _, err := io.ReadFull(in, magic); err != nil || string(magic) != peer.Magic {
		return 0
	}
	hello, _ := peer.ReadHello(in) // the member refuses a bad one
	return hello.From
}

// finder looks for a member until it is found, since a new one dials before its id can be known.
func (p *proxy) finder(id catalog.NodeID) func() *Member {
	var found atomic.Pointer[Member]
	return func() *Member {
		if id != 0 && found.Load() == nil {
			found.CompareAndSwap(nil, p.memberOf(id))
		}
		return found.Load()
	}
}

// pump copies one direction. A cut holds the end of the stream as it does bytes.
func (p *proxy) pump(life context.Context, k func() link, from io.Reader, to *net.TCPConn) {
	defer func() { _ = to.CloseWrite() }()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		if !p.links.pass(life, k()) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
