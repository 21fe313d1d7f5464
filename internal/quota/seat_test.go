package quota

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

type visitor struct {
	*Seat
	cuts chan error
}

func visit(n *Node) visitor {
	cuts := make(chan error, 2)
	return visitor{n.Arrive(func(reason error) { cuts <- reason }), cuts}
}

func wantErr(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestOnlyThoseWhoLoggedInCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := DefaultConfig()
		config.MaxConnections = 1
		n := New(config)
		stranger, first, second, gone := visit(n), visit(n), visit(n), visit(n)
		gone.Leave()
		wantErr(t, "the first", first.Admit(), nil)
		wantErr(t, "the first again", first.Admit(), nil)
		wantErr(t, "the second", second.Admit(), ErrFull)
		first.Leave()
		first.Leave()
		wantErr(t, "the second, once there is room", second.Admit(), nil)
		wantErr(t, "a third", visit(n).Admit(), ErrFull)

		began := time.Now()
		wantErr(t, "the stranger", <-stranger.cuts, ErrHandshake)
		if took := time.Since(began); took != config.HandshakeTimeout {
			t.Errorf("the stranger had %v", took)
		}
		wantErr(t, "a late login", stranger.Admit(), ErrHandshake)
		if time.Sleep(time.Hour); len(first.cuts)+len(second.cuts)+len(gone.cuts)+len(stranger.cuts) > 0 {
			t.Error("another was cut off")
		}
	})
}

func TestAFullLobbyLosesItsOldest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, began := New(DefaultConfig()), time.Now()
		var lobby []visitor
		for range lobbySize {
			lobby = append(lobby, visit(n))
		}
		time.AfterFunc(time.Millisecond, func() { _ = lobby[0].Admit() })
		if visit(n); time.Since(began) != time.Millisecond {
			t.Errorf("a vacancy was filled after %v", time.Since(began))
		}
		wantErr(t, "the newest", visit(n).Admit(), nil)
		if time.Since(began) != leastStay || len(lobby[0].cuts)+len(lobby[2].cuts) > 0 {
			t.Errorf("after %v, the wrong one was pushed out", time.Since(began))
		}
		wantErr(t, "the oldest", <-lobby[1].cuts, ErrCrowded)
	})
}

func TestCompressionIsGivenBack(t *testing.T) {
	config := DefaultConfig()
	n := New(config)
	first, second := visit(n), visit(n)
	defer second.Leave()
	if !first.Compress(config.CompressionBytes) || second.Compress(1) {
		t.Fatal("the limit is not where it is set")
	}
	if first.Leave(); !second.Compress(config.CompressionBytes) {
		t.Fatal("it was not given back")
	}
}
