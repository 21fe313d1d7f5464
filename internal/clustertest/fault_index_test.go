package clustertest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
)

// indexCase is a topic whose delayed index is harmed on one node.
type indexCase struct {
	name    string
	harm    indexHarm
	trimmed bool // the log no longer has the delayed messages
	file    string
	stale   []byte // the file when it had the first half of them
}

type indexHarm struct {
	name  string
	apply func(*indexCase) error
	// spared is how many of the messages, from the first, are still in the file.
	spared int
}

const indexedMessages = 8

var indexHarms = []indexHarm{
	{"deleted", func(c *indexCase) error { return os.Remove(c.file) }, 0},
	{"stale", func(c *indexCase) error { return os.WriteFile(c.file, c.stale, 0o644) }, indexedMessages / 2},
	{"flipped", func(c *indexCase) error {
		data, err := os.ReadFile(c.file)
		if err != nil {
			return err
		}
		body := []byte(c.bodies()[indexedMessages-1])
		flipped := slices.Clone(body)
		flipped[0] ^= 1
		return os.WriteFile(c.file, bytes.ReplaceAll(data, body, flipped), 0o644) // free pages have copies
	}, indexedMessages - 1},
}

func (c *indexCase) bodies() (bodies []string) {
	for i := range indexedMessages {
		bodies = append(bodies, fmt.Sprintf("message %d of %s.", i, c.name))
	}
	return bodies
}

// holding returns one of some files that has the text, if any does.
func holding(files []string, text string) string {
	for _, file := range files {
		if data, _ := os.ReadFile(file); bytes.Contains(data, []byte(text)) { // retention may have just taken it
			return file
		}
	}
	return ""
}

// harmIndexes gives each harm a topic led by the victim for each way of keeping
// the log, and does it while every process is down. It leaves them so.
func (r *rig) harmIndexes(victim *member, trimmed ...bool) (cases []*indexCase) {
	for _, harm := range indexHarms {
		for _, trim := range trimmed {
			c, retention := &indexCase{name: harm.name + "-log-kept", harm: harm, trimmed: trim}, "retention=1h"
			if trim {
				c.name, retention = harm.name+"-log-gone", "retention=1s"
			}
			r.createLedBy(victim, c.name, retention)
			cases = append(cases, c)
		}
	}
	producer := r.producer()
	delay := func(from, to int) {
		for _, c := range cases {
			for _, body := range c.bodies()[from:to] {
				must(r.t, producer.DeferredPublish(c.name, time.Hour, []byte(body)))
			}
		}
		for _, c := range cases {
			eventually(r.t, "the index of "+c.name, func() bool {
				files, err := victim.DelayedIndexes()
				must(r.t, err)
				c.file = holding(files, c.bodies()[to-1])
				return c.file != ""
			})
		}
	}
	delay(0, indexedMessages/2)
	must(r.t, victim.Terminate(r.t.Context()))
	for _, c := range cases {
		var err error
		c.stale, err = os.ReadFile(c.file)
		must(r.t, err)
	}
	r.recover()
	delay(indexedMessages/2, indexedMessages)
	r.awaitTrimmed(producer, cases)

	r.KillAll()
	for _, c := range cases {
		must(r.t, c.harm.apply(c))
	}
	return cases
}

// awaitTrimmed waits until no node's log has the messages that it is to lose. A
// segment goes only once it holds a message, so it gives them some that expire.
func (r *rig) awaitTrimmed(producer *nsq.TopicProducerMgr, cases []*indexCase) {
	var segments []string
	kept := func(c *indexCase) bool { return c.trimmed && holding(segments, " of "+c.name+".") != "" }
	for _, c := range cases {
		_, _, _, err := producer.PublishWithJsonExt(c.name, []byte("filler"), &nsq.MsgExt{TTL: time.Millisecond})
		must(r.t, err)
	}
	eventually(r.t, "retention to delete the delayed messages from the logs", func() bool {
		var err error
		segments, err = filepath.Glob(filepath.Join(filepath.Dir(r.Nodes()[0].DataPath), "*", "topics", "*", "*", "*.seg"))
		must(r.t, err)
		return !slices.ContainsFunc(cases, kept)
	})
}

// releaseAll has a topic's delayed messages delivered, which must be just these.
func (r *rig) releaseAll(name string, bodies []string) {
	r.t.Helper()
	n, err := r.admin().ReleaseDelayed(r.t.Context(), name, work, nsq.All())
	if n != len(bodies) || err != nil {
		r.t.Fatalf("released %d, %v; want %d", n, err, len(bodies))
	}
	r.inbox(name, work).finishAll(bodies...)
}

func healthyWith(indexed int) func(workStats) bool {
	return func(s workStats) bool { return s.Health == "OK" && s.Indexed == indexed && s.Lost == 0 }
}

// No log has the messages, so only another replica's index can supply them. The
// victim is pinned as leader, and so has to serve them in the end.
func TestDamagedDelayedIndexIsRepaired(t *testing.T) {
	r := startRig(t, setup{})
	victim := r.Nodes()[0]
	cases := r.harmIndexes(victim, true)
	r.recover()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			r := r.in(t)
			eventually(t, "the repair", func() bool { return holding([]string{c.file}, c.bodies()[indexedMessages-1]) != "" })
			r.awaitLead(victim, c.name)
			r.awaitWorkStats(victim, c.name, healthyWith(indexedMessages))
			r.releaseAll(c.name, c.bodies())
		})
	}
}

func TestDamagedDelayedIndexOfASingleCopy(t *testing.T) {
	r := startRig(t, setup{nodes: 1, copies: 1})
	node := r.Nodes()[0]
	cases := r.harmIndexes(node, false, true)
	r.recover()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			r, left := r.in(t), c.bodies()
			if c.trimmed {
				left = left[:c.harm.spared]
				r.awaitWorkStats(node, c.name, func(s workStats) bool {
					return s.Lost == indexedMessages-len(left) && strings.Contains(s.Health, c.name) &&
						strings.Contains(s.Health, fmt.Sprint(s.Lost, " delayed messages are missing")) && strings.Contains(s.Health, "POST /channel/skipdamaged")
				})
				r.post("/channel/skipdamaged?channel=" + work + "&topic=" + c.name)
			}
			r.awaitListed(r.admin().Delayed(t.Context(), c.name, work), left...)
			r.awaitWorkStats(node, c.name, healthyWith(len(left)))
			r.releaseAll(c.name, left)
		})
	}
}
