package controller

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// mostExamples bounds what a line names of each kind of event.
const mostExamples = 3

// event is a kind of change to a placement, and its key in the log.
type event string

const (
	electing   event = "electing"
	elected    event = "elected"
	inSync     event = "in_sync"
	unwritable event = "unwritable"
	writable   event = "writable"
	moveBegun  event = "moves_begun"
	moveDone   event = "moves_finished"
	moveOff    event = "moves_called_off"
	dropped    event = "replicas_dropped"
	grown      event = "grown"
)

var eventOrder = []event{electing, elected, inSync, unwritable, writable, moveBegun, moveDone, moveOff, dropped, grown}

// chronicle logs how the catalog differs from when it last looked.
type chronicle struct {
	logger *slog.Logger
	seen   catalog.View
}

func (c *chronicle) update(state *catalog.State) {
	if state.Revision() == c.seen.Revision {
		return
	}
	now := state.View()
	c.logNodes(now)
	c.logPlacements(now.Topics)
	c.seen = now
}

func (c *chronicle) logNodes(now catalog.View) {
	say := func(what string, n catalog.Node) { c.logger.Info(what, "node", n.ID, "address", n.TCPAddress()) }
	for _, n := range now.Nodes {
		switch was := c.seen.Nodes.Get(n.ID); {
		case n.Removing && !was.Removing:
			say("removing a node", n)
		case n.Draining && !was.Draining:
			say("draining a node", n)
		case !n.Draining && was.Draining:
			say("a node is undrained", n)
		}
	}
	for _, n := range now.Removed {
		if !c.seen.Removed.Has(n.ID) {
			say("a node is removed", n)
		}
	}
}

func (c *chronicle) logPlacements(topics []*catalog.Topic) {
	before := make(map[catalog.TopicID]*catalog.Topic, len(c.seen.Topics))
	for _, t := range c.seen.Topics {
		before[t.ID] = t
	}
	d := digest{}
	for _, t := range topics {
		if was := before[t.ID]; was != nil && was != t {
			d.compareTopics(was, t)
		}
	}
	var attrs []slog.Attr
	for _, e := range eventOrder {
		if t := d[e]; t.count > 0 {
			attrs = append(attrs, slog.String(string(e), t.String()))
		}
	}
	if len(attrs) > 0 {
		c.logger.LogAttrs(context.Background(), slog.LevelInfo, "placements changed", attrs...)
	}
}

// digest counts events, and keeps the first few of each kind.
type digest map[event]tally

type tally struct {
	count    int
	examples []string
}

func (t tally) String() string {
	text := fmt.Sprintf("%d: %s", t.count, strings.Join(t.examples, ", "))
	if t.count > len(t.examples) {
		text += ", ..."
	}
	return text
}

func (d digest) add(e event, example string) {
	t := d[e]
	if t.count++; t.count <= mostExamples {
		t.examples = append(t.examples, example)
	}
	d[e] = t
}

func (d digest) compareTopics(was, now *catalog.Topic) {
	if len(now.Partitions) > len(was.Partitions) {
		d.add(grown, fmt.Sprintf("%s from %d to %d partitions", now.Name, len(was.Partitions), len(now.Partitions)))
	}
	for i := range was.Partitions {
		d.comparePlacements(now.Ref(message.Partition(i)), &was.Partitions[i], &now.Partitions[i])
	}
}

func (d digest) comparePlacements(ref catalog.Ref, was, now *catalog.Placement) {
	switch {
	case now.Electing && !was.Electing:
		d.add(electing, ref.Name())
	case !now.Electing && (was.Electing || now.Epoch != was.Epoch):
		d.add(elected, fmt.Sprintf("%s led by %d in epoch %d", ref.Name(), now.Leader, now.Epoch))
	}
	if !slices.Equal(was.InSync, now.InSync) {
		d.add(inSync, fmt.Sprintf("%s from %v to %v", ref.Name(), was.InSync, now.InSync))
	}
	switch {
	case was.Writable() && !now.Writable():
		d.add(unwritable, ref.Name())
	case !was.Writable() && now.Writable():
		d.add(writable, ref.Name())
	}
	// A short move can begin and end between two looks, so these go by the replicas.
	for _, m := range now.Moves {
		if !was.Joining(m.To) {
			d.add(moveBegun, fmt.Sprintf("%s to %d (%s)", ref.Name(), m.To, m.Reason))
		}
	}
	for _, node := range now.Replicas {
		if !now.Joining(node) && (was.Joining(node) || !was.Holds(node)) {
			d.add(moveDone, fmt.Sprintf("%s to %d", ref.Name(), node))
		}
	}
	for _, node := range was.Replicas {
		switch {
		case now.Holds(node):
		case was.Joining(node):
			d.add(moveOff, fmt.Sprintf("%s to %d", ref.Name(), node))
		default:
			d.add(dropped, fmt.Sprintf("%s on %d", ref.Name(), node))
		}
	}
}
