package controller

import (
	"context"
	"io"
	"log/slog"
	"slices"

	"github.com/hashicorp/go-hclog"
)

func newRaftLogger(logger *slog.Logger) hclog.Logger {
	l := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	l.RegisterSink(raftSink{logger})
	return l
}

// routineErrors come many times a second while a member is away or catching up.
var routineErrors = []string{
	"failed to heartbeat to", "failed to appendEntries to", "failed to make requestVote RPC", "failed to get log",
	"failed to decode incoming command", "failed to flush response", "peer has newer term, stopping replication",
}

// raftSink passes Raft's log to slog. Raft warns of every election, and so of
// every start, so all but its errors are for debugging.
type raftSink struct{ logger *slog.Logger }

func (s raftSink) Accept(_ string, level hclog.Level, msg string, args ...any) {
	to := slog.LevelDebug
	if level >= hclog.Error && !slices.Contains(routineErrors, msg) {
		to = slog.LevelError
	}
	s.logger.Log(context.Background(), to, "raft: "+msg, args...)
}
