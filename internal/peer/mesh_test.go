package peer

import (
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"example.com/strand/internal/catalog"
)

func bubble(t *testing.T, test func(*testing.T, *network)) {
	synctest.Test(t, func(t *testing.T) { test(t, newNetwork(t)) })
}

func (n *testNode) list(nodes ...catalog.Node) { n.SetNodes(nodes) }

// linkedPair links nodes 1 and 2, of which only the first lists the other.
func linkedPair(n *network) (a, b *testNode) {
	a, b = n.add(listed(1, 1)), n.add(listed(2, 1))
	a.list(listed(1, 1), listed(2, 1))
	a.expect("linked 2")
	b.expect("linked 1")
	synctest.Wait()
	return a, b
}

func TestMeshOverTCP(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	second := catalog.Node{ID: 2, BroadcastAddress: "127.0.0.1", TCPPort: listener.Addr().(*net.TCPAddr).Port}
	logger := slog.New(slog.DiscardHandler)
	a, b := newTestNode(t, listed(1, 1), TCP, logger), newTestNode(t, second, TCP, logger)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { b.accept(conn) })
		}
	})
	a.list(second)
	a.expect("linked 2")
	b.expect("linked 1")
	b.Send(1, kindText, []byte("hel"), []byte("lo"))
	a.expect("2 says hello")
	a.Send(2, kindText, []byte("goodbye"))
	a.Close()
	a.expect("unlinked 2")
	b.expect("1 says goodbye", "unlinked 1")
	listener.Close()
	serving.Wait()
}

func TestOneLinkPerPair(t *testing.T) {
	bubble(t, func(t *testing.T, n *network) {
		all := []catalog.Node{listed(1, 1), listed(2, 1), listed(3, 1), listed(4, 1)}
		var nodes []*testNode
		for _, node := range all {
			nodes = append(nodes, n.add(node))
		}
		for range 2 {
			for _, node := range nodes {
				node.SetNodes(all)
			}
			time.Sleep(10 * time.Second)
		}
		for _, node := range nodes {
			if len(node.events) != 3 || node.Send(node.self.From, kindText) {
				t.Errorf("node %d saw %d events, or linked to itself", node.self.From, len(node.events))
			}
		}
		if len(n.dials) != 6 {
			t.Errorf("%d dials", len(n.dials))
		}
	})
}

func TestRedialling(t *testing.T) {
	bubble(t, func(t *testing.T, n *network) {
		gapsOver := func(d time.Duration) (gaps []int64) {
			time.Sleep(d)
			n.with(func() {
				for i := 1; i < len(n.dials); i++ {
					gaps = append(gaps, n.dials[i].Sub(n.dials[i-1]).Milliseconds())
				}
				n.dials, n.blackHole = nil, true
			})
			return gaps
		}
		n.add(listed(1, 1)).list(listed(2, 1))
		if got := gapsOver(time.Second); !slices.Equal(got, []int64{5, 10, 20, 40, 80, 160, 250, 250}) {
			t.Errorf("while refused: %v", got)
		}
		if got := gapsOver(3 * time.Second); !slices.Equal(got, []int64{1000, 1000}) {
			t.Errorf("while unanswered: %v", got)
		}
		n.wantLogged("cannot link", 2)
	})
}

func TestANewLifeOrAddressIsDialledAtOnce(t *testing.T) {
	moved := listed(2, 1)
	moved.TCPPort = 99
	for _, changed := range []catalog.Node{listed(2, 2), moved} {
		bubble(t, func(t *testing.T, n *network) {
			n.blackHole = true
			a := n.add(listed(1, 1))
			a.list(listed(2, 1))
			time.Sleep(1500 * time.Millisecond)
			n.with(func() { n.blackHole = false })
			n.add(changed)
			began := time.Now()
			a.list(changed)
			a.expect("linked 2")
			if took := time.Since(began); took != 0 {
				t.Errorf("took %v", took)
			}
		})
	}
}

func TestARestartEndsOnlyALinkToTheOldLife(t *testing.T) {
	bubble(t, func(_ *testing.T, n *network) {
		a, _ := linkedPair(n)
		n.add(listed(2, 3))
		a.list(listed(2, 2))
		a.expect("unlinked 2", "linked 2")
		a.list(listed(2, 3))
		a.expectQuiet()
		n.cut()
		a.expect("unlinked 2", "linked 2")
	})
}

func TestOnlyANodeThatWasListedIsUnlinked(t *testing.T) {
	bubble(t, func(_ *testing.T, n *network) {
		a, b := linkedPair(n)
		b.list(listed(2, 1))
		b.expectQuiet()
		a.list(listed(1, 1))
		a.expect("unlinked 2")
		b.expect("unlinked 1")
		a.expectQuiet()
	})
}

func TestAnOldLifeIsRefusedAndLoggedOnce(t *testing.T) {
	bubble(t, func(_ *testing.T, n *network) {
		a, b := n.add(listed(1, 1)), n.add(listed(2, 1))
		b.list(listed(1, 2))
		a.list(listed(2, 1))
		b.expectQuiet()
		n.wantLogged("link refused", 1)
		n.wantLogged("hung up: node 1 has started again: its life is 2, not 1", 1)
	})
}

func TestANewerConnectionReplacesTheOlder(t *testing.T) {
	bubble(t, func(t *testing.T, n *network) {
		b := n.add(listed(2, 1))
		link := func(from catalog.NodeID, life catalog.Life) <-chan error {
			conn, _, err := Greet(t.Context(), n.dial, "node:2", Hello{Purpose: Link, From: from, Life: life})
			must(t, err)
			return run(NewConn(conn), ignore)
		}
		first := link(1, 5)
		b.expect("linked 1")
		second := link(1, 5)
		b.expect("unlinked 1", "linked 1")
		wantError(t, next(t, first), "connection lost")

		wantError(t, next(t, link(1, 4)), "its life is 5, not 4")
		wantError(t, next(t, link(2, 1)), "both ends claim to be node 2")
		wantError(t, next(t, link(0, 1)), "must name the node")
		b.expectQuiet()

		b.Close()
		b.expect("unlinked 1")
		wantError(t, next(t, second), "connection lost")
		wantError(t, next(t, link(1, 5)), "hung up")
		b.list(listed(3, 1))
		b.expectQuiet()
		n.wantLogged("cannot link", 0)
	})
}

func TestAnErrorFromReceiveRestartsTheLink(t *testing.T) {
	bubble(t, func(_ *testing.T, n *network) {
		a, b := linkedPair(n)
		for range 2 {
			time.Sleep(settledAfter)
			a.Send(2, kindBad)
			a.Send(2, kindText, []byte("too late"))
			a.expect("unlinked 2", "linked 2")
			b.expect("unlinked 1", "linked 1")
		}
		n.wantLogged("hung up: makes no sense", 2)
	})
}

// Each testNode checks the Handler's contract throughout.
func TestLinksHealAfterChurn(t *testing.T) {
	scripts := rapid.SliceOfN(rapid.IntRange(0, 5), 40, 40)
	for seed := range 30 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			script := scripts.Example(seed)
			bubble(t, func(t *testing.T, n *network) {
				a, b := linkedPair(n)
				life := catalog.Life(1)
				for i, step := range script {
					switch step {
					case 0:
						n.cut()
					case 1:
						a.list()
					case 2:
						life++
						b = n.add(listed(2, life))
					case 3:
						a.list(listed(2, life))
					case 4:
						b.Send(1, kindBad)
					}
					time.Sleep(time.Duration(i%4*i) * time.Millisecond)
				}
				a.list(listed(2, life))
				time.Sleep(2 * time.Second)
				if !a.Send(2, kindText, []byte("healed")) {
					t.Fatal("no link")
				}
				for !strings.HasSuffix(next(t, b.events), "healed") {
					continue
				}
			})
		})
	}
}
