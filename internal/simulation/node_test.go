package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay/delaytest"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs/crashfs"
)

const mostReadings = 1_000_000

// node is a machine, and what outlasts its processes.
type node struct {
	w       *world
	id      catalog.NodeID
	lives   catalog.Life
	process *process // nil while it is down
	disk    *crashfs.FS
	diskFaults

	catalog *catalog.State
	applied int

	heard        time.Duration // by the controllers
	offlineUntil time.Duration // it cannot reach them before
	dialled      [mostNodes + 1]*wire
	apartUntil   [mostNodes + 1]time.Duration // both are by the lower node of the two
}

// process is one life of a node. It does for its replicas what a broker does.
type process struct {
	*node
	env      *partition.Env
	replicas map[*shard]*replica
	links    [mostNodes + 1]*wire

	joined, paused, stopping, dead bool

	syncing *event // the one that waits for the disk
	parked  []*event

	proposedUntil, fedUntil time.Duration
}

type replica struct {
	*partition.Replica
	p         *process
	shard     *shard
	spec      *catalog.Topic // as last placed
	leading   *partition.Partition
	consumers []*consumer
}

func (r *replica) placement() *catalog.Placement { return &r.spec.Partitions[r.shard.number] }

func (n *node) start() {
	if n.process != nil {
		return
	}
	w := n.w
	n.lives++
	w.tell("node %d starts life %d", n.id, n.lives)
	p := &process{node: n, replicas: map[*shard]*replica{}}
	p.env = &partition.Env{
		Node: n.id, Life: n.lives, Logger: slog.New(&narrator{p: p}),
		Cache: partition.NewCache(w.cacheBytes), Budget: channel.NewBudget(1 << 20), Throttle: partition.NewThrottle(w.catchUpRate),
		Delays: partition.NewDelays(w.threshold, w.inMemory, w.looping), DeadLetter: p.deadLetter,
		Now: func() channel.Now {
			if w.readings++; w.readings == mostReadings {
				panic("a task goes round and round while no time passes")
			}
			return channel.Now{Mono: channel.Instant(w.now), Wall: n.wall()}
		},
		Go: func(f func()) { p.after(w.lag(100*us), task, f) },
		AfterFunc: func(d time.Duration, f func()) partition.Timer {
			t := &timer{p: p, fire: f}
			t.Reset(d)
			return t
		},
		Send:    p.send,
		Nap:     func() {},
		Recycle: func(data []byte) { clear(data) }, // so that any later use shows
		Propose: func(c catalog.Command) {
			if vote, ok := c.(catalog.CastVote); ok {
				w.shard(vote.Ref).voted(vote)
			}
			p.propose(c)
		},
		Admit: func(int) error {
			if n.atWatermark {
				return segment.ErrNoSpace
			}
			return nil
		},
		AdmitLetters: func(int) error { return nil },
		NoSpace:      func() { w.totals[fullDisks]++ },
	}
	n.process = p
	n.disk.SetHook(p.beforeChange)
	p.propose(catalog.StartNode{Node: catalog.Node{ID: n.id, Life: n.lives}})
}

// die ends the process at once. The node starts again after a while.
func (p *process) die(powerCut bool) {
	if p.dead {
		return
	}
	w := p.w
	w.tell("node %d dies; power cut: %v", p.id, powerCut)
	p.dead, p.process = true, nil
	if p.disk.SetHook(nil); powerCut {
		w.totals[powerCuts]++
		p.disk = p.disk.Crash(w.rng.Uint64())
	} else if !p.stopping {
		w.totals[kills]++
	}
	if w.spoils && !w.healed && w.chance(0.5) {
		p.spoil()
	}
	w.severAll(p.node)
	w.after(w.spell(), p.start)
}

// stop hands over what it can, and closes the replicas.
func (p *process) stop() {
	if !p.joined || p.stopping {
		return
	}
	p.stopping = true
	p.propose(catalog.StopNode{Node: p.id, Life: p.env.Life})
	p.after(p.w.upTo(8*p.w.raftTime), turn, func() {
		p.eachReplica(p.drop)
		p.w.totals[stops]++
		p.die(false)
	})
}

func (p *process) eachReplica(f func(*replica)) {
	for _, t := range p.w.topics {
		for _, s := range t.shards {
			if r := p.replicas[s]; r != nil {
				f(r)
			}
		}
	}
}

// reconcile brings the replicas in line with the process's catalog, once that shows its own start.
func (p *process) reconcile() {
	if self, _ := p.catalog.Node(p.id); self.Life != p.env.Life {
		return
	}
	if !p.joined {
		p.joined = true
		p.w.after(p.w.upTo(20*ms), p.w.connectAll)
		p.after(p.w.upTo(time.Second), turn, p.maintain)
	}
	for _, t := range p.w.topics {
		if spec := p.catalog.Topic(t.name); spec != nil {
			for _, s := range t.shards[:len(spec.Partitions)] {
				p.place(s, spec)
			}
		}
	}
}

func (p *process) place(s *shard, spec *catalog.Topic) {
	r := p.replicas[s]
	switch here := spec.Partitions[s.number].Holds(p.id); {
	case !here && r != nil:
		p.drop(r)
		p.bury(s)
		return
	case !here, r != nil && r.spec == spec:
		return
	case r == nil:
		storage := partition.Storage{FS: p.disk, Dir: s.dir, SegmentBytes: p.w.segmentBytes, OpenDelays: delaytest.Opener(p.disk)}
		r = &replica{Replica: partition.NewReplica(p.env, storage, spec, s.number), p: p, shard: s}
		p.replicas[s], s.latest[p.id] = r, r
	}
	r.spec = spec
	r.Place(spec)
	r.attend()
}

func (p *process) drop(r *replica) {
	delete(p.replicas, r.shard)
	_ = r.Close() // a fault of the disk may fail it
}

// bury deletes a replica's files, if a tombstone says to.
func (p *process) bury(s *shard) {
	tombstone := catalog.Tombstone{Topic: s.topic.spec.ID, Partition: s.number}
	if p.replicas[s] != nil || !slices.Contains(p.catalog.Tombstones(p.id), tombstone) {
		return
	}
	if s.setLog(p.id, s.root); p.disk.RemoveAll(s.dir) == nil {
		p.w.totals[burials]++
		p.propose(catalog.ClearTombstone{Node: p.id, Tombstone: tombstone})
	}
}

func (p *process) maintain() {
	p.after(time.Second, turn, p.maintain)
	for _, t := range p.catalog.Tombstones(p.id) {
		p.bury(p.w.topics[t.Topic-1].shards[t.Partition])
	}
	p.eachReplica(func(r *replica) {
		r.Maintain(p.w.retention)
		r.Scrub(int(p.w.catchUpRate / 4))
		r.attend()
	})
}

// attend brings consumers to a replica that claims to lead.
func (r *replica) attend() {
	leading, err := r.Leader()
	if err != nil {
		return
	}
	if leading != r.leading {
		r.leading, r.consumers = leading, nil
		r.shard.checkLeader(r)
	}
	r.attachConsumers()
}

// narrator puts what replicas log into the story.
type narrator struct {
	p     *process
	attrs []slog.Attr
}

func (n *narrator) Enabled(context.Context, slog.Level) bool { return n.p.w.story != nil }
func (n *narrator) WithGroup(string) slog.Handler            { return n }

func (n *narrator) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &narrator{n.p, slices.Concat(n.attrs, attrs)}
}

func (n *narrator) Handle(_ context.Context, r slog.Record) error {
	text := fmt.Sprint(r.Message, " ", n.attrs)
	for a := range r.Attrs {
		text += " " + a.String()
	}
	n.p.w.tell("node %d logs: %s", n.p.id, text)
	return nil
}
