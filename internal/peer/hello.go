// Package peer carries all traffic between Strand's own programs.
//
// A connection opens with a handshake ([Greet], [Key.Welcome]) that says who
// is calling and why, inside TLS if the cluster has a [Key]. A [Conn] then
// carries checksummed frames and heartbeats.
// On those are built [Ask], for one question, and [Mesh], for standing links
// between nodes.
package peer

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"example.com/strand/internal/catalog"
)

// The handshake is the same in every version, so that any two can tell each
// other why they part. Each object ends in a newline, which makes an HTTP server
// answer at once, where it would wait for the rest of a request line:
//
//	dialler:  Magic | size uint32 | {"version":1, ...}
//	answer:           size uint32 | {"version":1, ...}
//	or:               size uint32 | {"version":1, "refusal":{"reason":"...", "final":true}}
const (
	// Magic opens a connection, in place of the four bytes of an NSQ client.
	Magic = "  SP"
	// Version is that of everything that follows the handshake.
	Version = 1

	maxHelloBytes = 4 << 10
	// maxTextBytes lets a reason fit a hello even if JSON escapes every byte.
	maxTextBytes = 512
)

var errHTTP = errors.New("this is an HTTP port: give the program's TCP address")

// Purpose is what a connection is for.
type Purpose string

// The purposes of a connection.
const (
	Link    Purpose = "link"    // joins two nodes of a Mesh
	Call    Purpose = "call"    // carries one Ask
	Probe   Purpose = "probe"   // wants only the other side's Hello
	Session Purpose = "session" // ties a node to a controller
	Raft    Purpose = "raft"    // joins two controllers

	startTLS Purpose = "tls" // the real Hello follows inside TLS
)

// Hello introduces one side of a connection. A zero Cluster or To means "not known".
type Hello struct {
	Version int               `json:"version"`
	Purpose Purpose           `json:"purpose,omitzero"`
	Cluster catalog.ClusterID `json:"cluster,omitzero"`
	From    catalog.NodeID    `json:"from,omitzero"`
	To      catalog.NodeID    `json:"to,omitzero"`
	Life    catalog.Life      `json:"life,omitzero"`
}

// Refusal is the error of a handshake that one side turned down.
type Refusal struct {
	Reason   string `json:"reason"`
	Final    bool   `json:"final,omitzero"`    // trying again cannot help
	Redirect string `json:"redirect,omitzero"` // an address to dial instead
}

func (r *Refusal) Error() string { return "refused: " + r.Reason }

// envelope is the part of a greeting that no version may change.
type envelope struct {
	Version int      `json:"version"`
	Refusal *Refusal `json:"refusal,omitzero"`
}

// mismatch returns why the side that answers cannot serve the dialler, or nil.
func mismatch(dialler, answerer Hello) *Refusal {
	switch {
	case dialler.Version != answerer.Version:
		return &Refusal{Final: true, Reason: fmt.Sprintf("this program speaks peer protocol version %d, not version %d", answerer.Version, dialler.Version)}
	case dialler.Cluster != 0 && answerer.Cluster != 0 && dialler.Cluster != answerer.Cluster:
		return &Refusal{Final: true, Reason: fmt.Sprintf("this is cluster %d, not cluster %d", answerer.Cluster, dialler.Cluster)}
	case dialler.To == 0 || dialler.To == answerer.From:
		return nil
	case answerer.From == 0:
		return &Refusal{Reason: fmt.Sprintf("this is not an nsqd, so not node %d", dialler.To)}
	default:
		return &Refusal{Reason: fmt.Sprintf("this is node %d, not node %d", answerer.From, dialler.To)}
	}
}

// ReadHello reads the hello that follows Magic, and no byte past it. Of a
// hello in another version it returns only the Version.
func ReadHello(in io.Reader) (Hello, error) {
	hello, _, err := readGreeting(in)
	return hello, err
}

// readGreeting reads a hello, or the refusal that stands in its place.
func readGreeting(in io.Reader) (Hello, *Refusal, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(in, prefix[:]); err != nil {
		return Hello{}, nil, fmt.Errorf("read hello: %w", err)
	}
	if string(prefix[:]) == "HTTP" {
		return Hello{}, nil, errHTTP
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxHelloBytes {
		return Hello{}, nil, fmt.Errorf("not a Strand hello: it starts with %q, a size over the limit of %d bytes", prefix[:], maxHelloBytes)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(in, body); err != nil {
		return Hello{}, nil, fmt.Errorf("read hello: %w", err)
	}

	var e envelope
	err := json.Unmarshal(body, &e)
	hello := Hello{Version: e.Version}
	if err == nil && e.Version == Version {
		err = json.Unmarshal(body, &hello)
	}
	if err != nil {
		return Hello{}, nil, fmt.Errorf("not a Strand hello: %.64q: %s", body, printable(err.Error()))
	}
	hello.Purpose = Purpose(printable(string(hello.Purpose)))
	return hello, e.Refusal.printable(), nil
}

func writeGreeting[G Hello | envelope](out io.Writer, magic string, greeting G) error {
	body, err := json.Marshal(greeting)
	if err == nil {
		body = append(body, '\n')
		_, err = out.Write(append(binary.BigEndian.AppendUint32([]byte(magic), uint32(len(body))), body...))
	}
	if err != nil {
		return fmt.Errorf("send hello: %w", err)
	}
	return nil
}

func (r *Refusal) printable() *Refusal {
	if r == nil {
		return nil
	}
	return &Refusal{Reason: printable(r.Reason), Final: r.Final, Redirect: printable(r.Redirect)}
}

// printable makes text that crosses a connection one short line, safe to log.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, text[:min(len(text), maxTextBytes)])
}
