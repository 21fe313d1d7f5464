package broker_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/delay/delaytest"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/vfs/crashfs"
	"example.com/strand/internal/watermark"
)

// keeper holds the real catalog with no Raft, whose files and clock could not be simulated.
type keeper struct {
	mu    sync.Mutex
	state *catalog.State
}

func (k *keeper) Catalog() *catalog.State { return k.state }

func (k *keeper) Propose(_ context.Context, cmd catalog.Command) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.state.Apply(cmd)
}

// rig is a broker on a simulated disk and clock.
type rig struct {
	*broker.Broker
	t       *testing.T
	config  broker.Config
	fs      *crashfs.FS
	reads   reads
	keeper  *keeper
	clients []*client
}

const (
	topic   = "orders"
	minFree = 64 << 10
)

// simulate runs test against a new broker, after applying tweaks to its config.
func simulate(t *testing.T, test func(*testing.T, *rig), tweaks ...func(*broker.Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, config: broker.DefaultConfig(), fs: crashfs.New(), keeper: &keeper{state: catalog.New()}}
		r.config.Logger, r.config.SegmentBytes = slog.New(slog.NewTextHandler(t.Output(), nil)), 4<<10
		for _, tweak := range tweaks {
			tweak(&r.config)
		}
		r.start()
		defer r.stop()
		test(t, r)
	})
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) start() {
	r.t.Helper()
	guard, err := watermark.New(r.fs, minFree, r.config.Logger)
	r.must(err)
	r.config.OpenDelays = delaytest.Opener(r.fs)
	r.Broker, err = broker.Open(r.t.Context(), r.config, catalog.Node{ID: 1}, r.keeper, watchedFS{r.fs, &r.reads}, guard)
	r.must(err)
	<-r.Loaded()
	synctest.Wait() // for its first upkeep
}

func (r *rig) stop() {
	for len(r.clients) > 0 {
		r.clients[0].close()
	}
	_ = r.Close() // it repeats any failure that the test arranged
}

func (r *rig) restart() { r.stop(); r.start() }

// powerCut restarts on what was synced.
func (r *rig) powerCut() {
	fs, keeper := r.fs.Crash(1), r.keeper.clone()
	r.stop()
	r.fs, r.keeper = fs, keeper
	r.start()
}

func (k *keeper) clone() *keeper {
	snapshot, err := k.state.Snapshot()
	state := catalog.New()
	if err != nil || state.Restore(snapshot) != nil {
		panic("the catalog does not survive a snapshot")
	}
	return &keeper{state: state}
}

func (r *rig) createTopic(partitions int, ordered bool, channels ...string) {
	r.t.Helper()
	cmd := broker.NewTopic(topic)
	cmd.Partitions, cmd.Ordered = partitions, ordered
	r.must(r.CreateTopic(r.t.Context(), cmd))
	for _, name := range channels {
		r.must(r.CreateChannel(r.t.Context(), topic, name))
	}
}

// keyOf takes a body's leading capitals as its key: "A1" has the key "A", and "1" none.
func keyOf(body string) []byte {
	n := 0
	for n < len(body) && body[n] >= 'A' && body[n] <= 'Z' {
		n++
	}
	return []byte(body[:n])
}

func batchOf(bodies ...string) (b message.Batch) {
	for _, body := range bodies {
		b.Add(&message.Record{Key: keyOf(body), Body: []byte(body)})
	}
	return b
}

func (r *rig) tryPublish(topic string, bodies ...string) error {
	done := broker.NewWaiter()
	err := r.NewPublisher(nil).Publish(r.t.Context(), topic, message.AnyPartition, batchOf(bodies...), done)
	if err == nil {
		_, err = done.Wait(r.t.Context())
	}
	return err
}

// publish sends each body in a batch of its own.
func (r *rig) publish(bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		r.must(r.tryPublish(topic, body))
	}
}

// numbered returns bodies of about 100 bytes, so that 25 or so fill a segment.
func numbered(key string, from, to int) (bodies []string) {
	for i := from; i < to; i++ {
		bodies = append(bodies, fmt.Sprintf("%s%04d%096d", key, i, 0))
	}
	return bodies
}

func (r *rig) partitionStats() partition.Stats {
	synctest.Wait()
	return r.Stats(topic)[0].Partitions[0]
}

func (r *rig) channelStats(name string) partition.ChannelStats {
	ch, _ := r.Catalog().Topic(topic).Channel(name)
	return r.partitionStats().Channels[ch.ID]
}

type delivery struct {
	id       message.ID
	body     string
	attempts uint16

	at           time.Time
	key, headers string
	traceID      message.TraceID
}

// client collects what a subscription delivers.
type client struct {
	*broker.Subscription
	r    *rig
	done chan struct{}

	mu    sync.Mutex
	inbox []delivery
	err   error
}

func (r *rig) subscribe(channel string, ready int) *client {
	r.t.Helper()
	return r.subscribeTo(broker.Request{Topic: topic, Channel: channel}, ready)
}

func (r *rig) trySubscribe(req broker.Request) (*broker.Subscription, error) {
	req.Partition, req.Client = message.AnyPartition, cmp.Or(req.Client, &broker.Client{})
	return r.Subscribe(r.t.Context(), req)
}

func (r *rig) subscribeTo(req broker.Request, ready int) *client {
	r.t.Helper()
	sub, err := r.trySubscribe(req)
	r.must(err)
	c := &client{Subscription: sub, r: r, done: make(chan struct{})}
	r.clients = append(r.clients, c)
	go c.pump()
	sub.SetReady(ready)
	synctest.Wait()
	return c
}

func (c *client) pump() {
	defer close(c.done)
	for c.err == nil {
		runs, err := c.Next(nil)
		c.mu.Lock()
		for _, run := range runs {
			for record := range message.Records(run.Records) {
				c.inbox = append(c.inbox, delivery{
					run.ID, string(record.Body), run.Attempts, time.Now(), string(record.Key), string(record.Headers), record.TraceID,
				})
				run.ID++
			}
		}
		c.err = err
		c.mu.Unlock()
	}
}

func (c *client) close() {
	c.Close()
	<-c.done
	c.r.clients = slices.DeleteFunc(c.r.clients, func(other *client) bool { return other == c })
}

// take returns all that can arrive without time passing.
func (c *client) take() []delivery {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	got := c.inbox
	c.inbox = nil
	return got
}

func bodiesOf(got []delivery) (bodies []string) {
	for _, d := range got {
		bodies = append(bodies, d.body)
	}
	return bodies
}

// expect takes exactly these bodies, in this order.
func (c *client) expect(want ...string) []delivery {
	c.r.t.Helper()
	got := c.take()
	sameBodies(c.r.t, bodiesOf(got), want)
	return got
}

func sameBodies(t *testing.T, got, want []string) {
	t.Helper()
	if slices.Equal(got, want) {
		return
	}
	n := 0
	for n < min(len(got), len(want)) && got[n] == want[n] {
		n++
	}
	t.Fatalf("got %d messages, want %d; from number %d got %.8q, want %.8q",
		len(got), len(want), n, got[n:min(n+5, len(got))], want[n:min(n+5, len(want))])
}

func (c *client) finish(messages ...delivery) {
	c.r.t.Helper()
	for _, d := range messages {
		if strays := c.Finish(message.AppendID(nil, d.id)); len(strays) > 0 {
			c.r.t.Fatalf("%.8q is not in flight", d.body)
		}
	}
}

// drain finishes messages until no more come, and returns their bodies.
func (c *client) drain() (bodies []string) {
	c.r.t.Helper()
	for got := c.take(); len(got) > 0; got = c.take() {
		c.finish(got...)
		bodies = append(bodies, bodiesOf(got)...)
	}
	return bodies
}

// ackDelay is the most that an acknowledgement may wait to be stored.
const ackDelay = 50 * time.Millisecond
