// Package placement decides where replicas and leaders belong, and which steps
// take them there. It does no I/O and reads no clock.
//
// A replica moves only to a node where its catalog.Cost is less, and a leader
// only where that evens out its topic or, at no loss to the topic, the cluster.
// So no step undoes another, and a cluster that is left alone comes to rest.
package placement

import (
	"math"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/segment"
)

const (
	awaitInSyncAfter = 500 * time.Millisecond
	awaitNoneAfter   = 5 * time.Second
	// A partition that takes no publishes waits this long for a replica whose
	// node is down, and this long for one whose node is up.
	rescueDownAfter = time.Second
	rescueUpAfter   = 3 * time.Second
	// steadyAfter is how long a node or a partition must have been as it is to take part in balancing.
	steadyAfter = 3 * time.Second

	// maxCatchUps is how many replicas a node copies at once, and maxRescues the
	// same for partitions that take no publishes.
	maxCatchUps = 16
	maxRescues  = 64
	// maxSteps bounds one plan, apart from the elections that it ends.
	maxSteps = 512

	never = time.Duration(math.MaxInt64)
)

// Config holds the planner's settings.
type Config struct {
	// ReplaceAfter is how long a node may be down before others take its replicas.
	ReplaceAfter time.Duration
}

// Planner remembers since when things have been as they are. It is for one goroutine.
type Planner struct {
	config Config
	// The last plan holds for this revision, until due.
	revision catalog.Revision
	due      time.Duration
	nodes    map[catalog.NodeID]clock[status]
	topics   map[catalog.TopicID][]history
}

// New returns a planner that has seen nothing yet.
func New(config Config) *Planner { return &Planner{config: config} }

// Plan returns the commands to propose now. Each may be lost, repeated or late.
func (pl *Planner) Plan(c *catalog.State, now time.Duration) []catalog.Command {
	if now < pl.due && c.Revision() == pl.revision {
		return nil
	}
	r := pl.survey(c, now)
	// The most urgent come first, as a partition takes one step in each plan.
	for _, pass := range []func(*part){r.advance, r.rescue, r.handOver, r.repair} {
		r.each(r.parts, pass)
	}
	r.forgetNodes()
	r.balanceLeaders()
	r.balanceReplicas()
	for i := range r.parts {
		r.endElection(&r.parts[i])
	}
	if pl.due = r.due; len(r.commands) > 0 {
		pl.due = now
	}
	return r.commands
}

// clock tells since when a value has been what it is.
type clock[T comparable] struct {
	value T
	since time.Duration
	set   bool
}

func (c clock[T]) seeing(value T, now time.Duration) clock[T] {
	if c.set && c.value == value {
		return c
	}
	return clock[T]{value, now, true}
}

type status struct {
	life           catalog.Life
	down, stopping bool
}

// history is what the planner remembers of a partition.
type history struct {
	version clock[uint64]
	epoch   clock[segment.Epoch]
	short   clock[bool]
	// heir was asked to lead after the epoch resigned. snubs counts the times in
	// a row that another won instead.
	heir     catalog.NodeID
	resigned segment.Epoch
	snubs    int
}

func (h *history) see(p *catalog.Placement, now time.Duration) {
	h.version, h.epoch, h.short = h.version.seeing(p.Version, now), h.epoch.seeing(p.Epoch, now), h.short.seeing(p.Short(), now)
	if h.heir != 0 && p.Epoch > h.resigned && !p.Electing {
		if h.snubs++; p.Leader == h.heir {
			h.snubs = 0
		}
		h.heir = 0
	}
}
