package clustertest

import (
	"encoding/binary"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/strand/internal/peer"
	"example.com/strand/internal/proctest"
	"example.com/strand/internal/segment"
)

// fileSums maps everything below dir to a checksum.
func fileSums(t *testing.T, dir string) map[string]uint32 {
	t.Helper()
	sums := map[string]uint32{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		sums[path] = segment.Checksum(data)
		return err
	}))
	return sums
}

// mustRefuseFolder starts an nsqd that must exit with the reason, and change nothing.
func mustRefuseFolder(t *testing.T, dir, reason string, flags ...string) {
	t.Helper()
	before := fileSums(t, dir)
	p := proctest.Launch(t, dir, flags...)
	if code := p.Wait(); code == 0 || !strings.Contains(p.Stderr(), reason) {
		t.Errorf("exit code %d, want a failure that says %q", code, reason)
	}
	if diff := cmp.Diff(before, fileSums(t, dir)); diff != "" {
		t.Errorf("the refused folder was changed:\n%s", diff)
	}
}

func (r *rig) joiningFlags() []string {
	return []string{"--lookupd-tcp-address", r.Lookupds()[0].TCPAddress}
}

func TestFolderOfAnotherClusterIsRefusedUntouched(t *testing.T) {
	r := startRig(t, setup{nodes: 1, copies: 1})
	other := newRig(t, setup{nodes: 1, copies: 1})
	must(t, r.oneKeyPublisher()("kept"))
	node := r.Nodes()[0]
	node.Kill()
	mustRefuseFolder(t, node.DataPath, "not cluster", other.joiningFlags()...)
	mustRefuseFolder(t, node.DataPath, "belongs to a node of cluster")

	alone := t.TempDir()
	proctest.Start(t, alone).Kill()
	mustRefuseFolder(t, alone, "belongs to a standalone node", other.joiningFlags()...)

	if nodes := other.stable().Nodes; len(nodes) != 1 {
		t.Errorf("a refused node is listed: %+v", nodes)
	}
	r.verifyBodies("kept")
}

func TestCopiedFolderIsRefusedUntouched(t *testing.T) {
	r := startRig(t, setup{})
	publish := r.oneKeyPublisher()
	must(t, publish("before"))
	leader, _ := r.roles()
	var copied string
	r.await("a copy in which no file was renamed meanwhile", func(stats) bool {
		copied = t.TempDir()
		return os.CopyFS(copied, os.DirFS(leader.DataPath)) == nil
	})
	mustRefuseFolder(t, copied, "duplicate identity", r.joiningFlags()...)
	if got := r.stable().Node(leader.ID()).TCPAddress; got != leader.TCPAddress {
		t.Errorf("the node is listed at %s, want %s", got, leader.TCPAddress)
	}
	must(t, publish("after"))
	r.verifyBodies("before", "after")
}

// lastWords sends bytes, and returns all that comes until the other side hangs up.
func lastWords(t *testing.T, conn net.Conn, sent []byte) string {
	t.Helper()
	defer func() { _ = conn.Close() }()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err := conn.Write(sent)
	must(t, err)
	answer, err := io.ReadAll(conn)
	must(t, err)
	return string(answer)
}

func TestBadPeersAreToldWhyAndTouchNoData(t *testing.T) {
	r := startRig(t, setup{})
	must(t, r.oneKeyPublisher()("kept"))
	leader, followers := r.roles()
	before := r.replicaOn(leader).tip
	says := func(m *member, got, want string) {
		t.Helper()
		if !strings.Contains(got, want) {
			t.Errorf("%s answered %q, want %q", m, got, want)
		}
	}

	const future = `{"version":99,"purpose":["of","another","shape"]}`
	for _, m := range []*member{leader, r.Lookupds()[0]} {
		conn, err := peer.TCP(t.Context(), m.TCPAddress)
		must(t, err)
		hello := append(binary.BigEndian.AppendUint32([]byte(peer.Magic), uint32(len(future))), future...)
		says(m, lastWords(t, conn, hello), "not version 99")
	}

	probe, known, err := peer.Greet(t.Context(), peer.TCP, leader.TCPAddress, peer.Hello{Purpose: peer.Probe})
	must(t, err)
	must(t, probe.Close())
	greet := func(m *member, purpose peer.Purpose) net.Conn {
		conn, _, err := peer.Greet(t.Context(), peer.TCP, m.TCPAddress, peer.Hello{Purpose: purpose, Cluster: known.Cluster, From: 1, Life: 1})
		must(t, err)
		return conn
	}
	for m, purpose := range map[*member]peer.Purpose{leader: peer.Link, followers[0]: peer.Link, r.Lookupds()[0]: peer.Session} {
		says(m, lastWords(t, greet(m, purpose), []byte("thirteen byte")), "garbled peer frame")
	}

	// A sound frame whose payload makes no sense.
	link := peer.NewConn(greet(followers[0], peer.Link))
	defer link.Close()
	defer time.AfterFunc(patience, link.Close).Stop()
	link.Send(peer.FirstKind, []byte{0xff, 0xff, 0xff})
	err = link.Run(func(peer.Kind, []byte) error { return nil })
	if err == nil {
		t.Fatal("the link outlived a payload that cannot be decoded")
	}
	says(followers[0], err.Error(), "replication")

	if after := r.replicaOn(leader).tip; after.Offset != before.Offset {
		t.Errorf("the log ended at %+v, and now at %+v", before, after)
	}
	r.verifyBodies("kept")
}

func TestControllerFolderOfAnotherClusterIsRefused(t *testing.T) {
	deaths := make(chan error, 8)
	r := startRig(t, setup{lookupds: 3, nodes: 1, copies: 1, died: func(err error) { deaths <- err }})
	foreign := newRig(t, setup{lookupds: 3, nodes: 1, copies: 1})
	foreign.KillAll()
	must(t, r.oneKeyPublisher()("kept"))
	m := r.Lookupds()[2]
	must(t, m.Wipe())
	must(t, os.CopyFS(m.DataPath, os.DirFS(foreign.Lookupds()[0].DataPath)))
	before := fileSums(t, m.DataPath)
	must(t, m.Launch())
	eventually(t, "the lookupd to exit", func() bool { return len(deaths) > 0 })
	if err := <-deaths; m.Running() || !strings.Contains(err.Error(), "not cluster") {
		t.Fatalf("want %s to exit and name both clusters: %v", m, err)
	}
	if diff := cmp.Diff(before, fileSums(t, m.DataPath)); diff != "" {
		t.Errorf("the refused folder was changed:\n%s", diff)
	}
	must(t, m.Wipe())
	r.verifyBodies("kept")
}

// With one controller there is nobody to copy from, so an empty disk makes it another cluster.
func TestNodesRefuseASoleControllerThatLostItsDisk(t *testing.T) {
	deaths := make(chan error, 8)
	r := startRig(t, setup{died: func(err error) { deaths <- err }})
	must(t, r.oneKeyPublisher()("kept"))
	controller := r.Lookupds()[0]
	controller.Kill()
	backup := filepath.Join(t.TempDir(), "backup")
	must(t, os.Rename(controller.DataPath, backup))
	r.restart(controller)
	for _, m := range r.Nodes() {
		r.awaitLogged(m, "not cluster")
	}

	r.KillAll()
	must(t, controller.Wipe())
	must(t, os.Rename(backup, controller.DataPath))
	r.verifyBodies("kept")
}
