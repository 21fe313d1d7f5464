package simulation

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/vfs/crashfs"
)

const (
	us = time.Microsecond
	ms = time.Millisecond

	// patience is how long a healed cluster may take over each step of its recovery.
	patience = 90 * time.Second
)

// world is one run. All that happens in it follows from its seed.
type world struct {
	rng   *rand.Rand
	story io.Writer // nil unless the run is traced
	settings
	totals  totals
	failure *failure

	now       time.Duration
	agenda    agenda
	scheduled uint64
	current   *event
	healed    bool
	awake     bool // every delay has been told to end
	readings  int  // of the clock, by the current event

	nodes []*node // by id, from one
	controller
	topics []*topic
	shards map[string]*shard // by folder
	notes  []*note           // by id
	buffer []byte            // of the last file read
}

// settings differ between seeds, so that each leans on other parts of the code.
type settings struct {
	segmentBytes, cacheBytes, catchUpRate int64
	retention, replaceAfter, downAfter    time.Duration
	syncTime, linkTime, raftTime          time.Duration // the longest usual ones
	spoils                                bool          // files get damaged, so no topic has a single copy

	threshold          time.Duration // a longer delay waits in the index
	inMemory, looping  int           // as in partition.NewDelays
	delayOdds, ttlOdds float64
	kills              bool // consumers reject messages, and channels have policies
	sorts              bool // messages have tags, and channels have filters
	floods             bool // so no channel is ordered, which would take too long
}

// failure is a broken promise.
type failure struct {
	promise promise
	text    string
}

type promise string

const (
	safety   promise = "safety"
	progress promise = "progress"
	noPanic  promise = "no panic"
	// nothing is promised once the faults have gone past what the cluster can survive.
	nothing promise = "nothing"
)

// simulate runs one seed.
func simulate(seed uint64, story io.Writer) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), story: story, shards: map[string]*shard{}, totals: totals{}}
	w.settings = settings{
		segmentBytes: pick[int64](w, 300, 700, 2000, 1<<20), cacheBytes: pick[int64](w, 0, 2000, 1<<20), catchUpRate: pick[int64](w, 5000, 1<<20),
		retention: pick(w, 0, 2*time.Second, time.Hour), replaceAfter: pick(w, 2*time.Second, time.Minute), downAfter: pick(w, 250*ms, 1250*ms, 4*time.Second),
		syncTime: pick(w, 200*us, 3*ms, 20*ms), linkTime: pick(w, 200*us, 3*ms, 20*ms), raftTime: pick(w, 2*ms, 20*ms, 200*ms),
		spoils:    w.chance(0.4),
		threshold: pick(w, 30*ms, 500*ms, 4*time.Second), inMemory: pick(w, 0, 0, 1<<20), looping: pick(w, 1, 500),
		delayOdds: pick(w, 0, 0.2, 0.5), ttlOdds: pick(w, 0, 0, 0.3), kills: w.chance(0.5), sorts: w.chance(0.3), floods: w.chance(0.01),
	}
	w.tell("%+v", w.settings)
	w.found()
	w.runFor(w.planFaults())
	w.heal()
	w.await(w.unsettled)
	for _, t := range w.topics {
		t.publishEverywhere()
	}
	w.await(w.unsettled)
	if w.failure == nil {
		w.releaseAll()
	}
	w.await(w.unsettled)
	w.audit()
	return w
}

// found starts the nodes and makes the topics.
func (w *world) found() {
	w.openController()
	for id := range catalog.NodeID(pick(w, 3, 3, 4, 5)) {
		n := &node{w: w, id: id + 1, disk: crashfs.New(), catalog: catalog.New()}
		w.nodes = append(w.nodes, n)
		n.start()
	}
	w.await(func() string {
		if len(w.catalog.Nodes()) < len(w.nodes) {
			return "a node has not joined"
		}
		return ""
	})
	for i := range pick(w, 1, 1, 1, 2) {
		w.createTopic(fmt.Sprint("t", i))
	}
}

// await runs until nothing is amiss.
func (w *world) await(amiss func() string) {
	for deadline := w.now + patience; w.failure == nil; w.runFor(500 * ms) {
		if why := amiss(); why == "" {
			return
		} else if w.now > deadline {
			w.fail(progress, "after %v without a fault, %s", patience, why)
		}
	}
}

func (w *world) node(id catalog.NodeID) *node { return w.nodes[id-1] }

func (w *world) shard(r catalog.Ref) *shard { return w.topics[r.ID-1].shards[r.Partition] }

// fail ends the run.
func (w *world) fail(broken promise, format string, args ...any) {
	if w.failure == nil {
		w.failure = &failure{broken, fmt.Sprintf(format, args...)}
		w.tell("FAILED: %s", w.failure.text)
	}
}

func (w *world) panicked(value any) { w.fail(noPanic, "%v\n%s", value, debug.Stack()) }

func (w *world) tell(format string, args ...any) {
	if w.story != nil {
		fmt.Fprintf(w.story, "%10.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) chance(p float64) bool { return w.rng.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration { return 1 + time.Duration(w.rng.Int64N(int64(d))) }

// lag is usually up to d, and until the cluster is healed sometimes far more.
func (w *world) lag(d time.Duration) time.Duration {
	if !w.healed && w.chance(0.02) {
		d = pick(w, 10*d, 10*d, 10*d, 2*time.Second)
	}
	return w.upTo(d)
}

// spell is how long a fault lasts: less than any timeout, or more than all.
func (w *world) spell() time.Duration {
	return w.upTo(pick(w, 30*ms, 500*ms, 3*time.Second, 3*time.Second, 12*time.Second))
}

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }
