package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/workload"
)

const (
	// Some faults end before anyone notices, and some outlast every timeout.
	maxHold = 4 * time.Second
	// rest lets the load catch up, so that a fault's stall is not charged to the next.
	rest = 500 * time.Millisecond
)

// nemesis harms the cluster. What it draws from random never depends on timing.
type nemesis struct {
	cluster *localcluster.Cluster
	random  *rand.Rand
	stalls  *stalls
	out     io.Writer

	began time.Time
	deck  []fault
}

// run makes faults for the duration, and leaves the cluster healed and stable.
func (n *nemesis) run(ctx context.Context, duration time.Duration) error {
	n.began = time.Now()
	growths := 1 + n.random.IntN(2)
	for grown := 0; grown < growths || time.Since(n.began) < duration; {
		workload.Sleep(ctx, rest)
		f := n.draw()
		if grown < growths && time.Since(n.began) > duration*time.Duration(grown+1)/3 {
			grown++
			// The fault follows at once, while the new partitions are opening.
			f.name = "grow the topic, then " + f.name
			if err := n.grow(ctx, firstPartitions<<grown); err != nil {
				return err
			}
		}
		if err := n.play(ctx, f); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return nil
}

// draw deals from a shuffled deck, so that every kind comes before any comes again.
func (n *nemesis) draw() fault {
	if len(n.deck) == 0 {
		n.deck = allFaults()
		n.random.Shuffle(len(n.deck), func(i, j int) { n.deck[i], n.deck[j] = n.deck[j], n.deck[i] })
	}
	f := n.deck[0]
	n.deck = n.deck[1:]
	return f
}

func (n *nemesis) play(ctx context.Context, f fault) error {
	n.stalls.begin(f.name)
	if err := f.harm(ctx, n); err != nil {
		return err
	}
	n.hold(ctx, maxHold)
	n.say("heal")
	n.cluster.Heal()
	err := n.cluster.Revive(ctx)
	if err == nil {
		_, err = n.cluster.WaitStable(ctx)
	}
	if err != nil {
		return fmt.Errorf("the cluster did not recover: %w", err)
	}
	return nil
}

func (n *nemesis) grow(ctx context.Context, partitions int) error {
	n.say("grow the topic to %d partitions", partitions)
	return n.cluster.Post(ctx, fmt.Sprintf("/topic/partition/expand?topic=%s&partition_num=%d", orderedTopic, partitions))
}

func (n *nemesis) hold(ctx context.Context, limit time.Duration) {
	workload.Sleep(ctx, time.Duration(n.random.Int64N(int64(limit))))
}

// shuffled returns members in a random order.
func (n *nemesis) shuffled(members []*localcluster.Member) []*localcluster.Member {
	n.random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return members
}

// say gives the time of day too, which the logs use.
func (n *nemesis) say(format string, args ...any) {
	fmt.Fprintf(n.out, "%s %6.1fs  %s\n", time.Now().Format("15:04:05.000"), time.Since(n.began).Seconds(), fmt.Sprintf(format, args...))
}
