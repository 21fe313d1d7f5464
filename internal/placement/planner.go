// Package placement decides where replicas and leaders belong, and which steps
// take them there. It does no I/O and reads no clock.
package placement

import (
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const (
	awaitInSyncAfter = 500 * time.Millisecond
	awaitNoneAfter   = 5 * time.Second
)

// Config holds the planner's settings.
type Config struct {
	// ReplaceAfter is how long a node may be down before others take its replicas.
	ReplaceAfter time.Duration
}

// Planner remembers since when things have been as they are. It is for one goroutine.
type Planner struct {
	config    Config
	elections map[catalog.CloseBallot]time.Duration
}

// New returns a planner that has seen nothing yet.
func New(config Config) *Planner { return &Planner{config: config} }

// Plan returns the commands to propose now. Each may be lost, repeated or late.
func (pl *Planner) Plan(c *catalog.State, now time.Duration) (commands []catalog.Command) {
	elections := map[catalog.CloseBallot]time.Duration{}
	for _, t := range c.Topics() {
		for i, p := range t.Partitions {
			if !p.Electing {
				continue
			}
			ballot := catalog.CloseBallot{Ref: t.Ref(message.Partition(i)), Epoch: p.Epoch}
			since, ok := pl.elections[ballot]
			if !ok {
				since = now
			}
			elections[ballot], ballot.Patience = since, catalog.AwaitInSync
			if now-since >= awaitNoneAfter {
				ballot.Patience = catalog.AwaitNone
			}
			if now-since >= awaitInSyncAfter && c.Decides(ballot) {
				commands = append(commands, ballot)
			}
		}
	}
	pl.elections = elections
	return commands
}
