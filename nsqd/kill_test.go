package main

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/proctest"
)

// ledger checks that each key's messages arrive in sequence, none skipped and
// none stored twice. A key's current message may repeat.
type ledger struct {
	t       *testing.T
	mu      sync.Mutex
	next    map[string]int
	ids     map[string]nsq.MessageID // of each key's current message
	handled atomic.Int64
}

func (l *ledger) HandleMessage(m *nsq.Message) error {
	var key string
	var n int
	_, err := fmt.Sscan(string(m.Body), &key, &n)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil && n == l.next[key]:
		l.next[key], l.ids[key] = n+1, m.ID
		l.handled.Add(1)
	case err != nil || n != l.next[key]-1 || m.ID != l.ids[key]:
		l.t.Errorf("got %.20q with id %x when key %s was due %d", m.Body, m.ID[:8], key, l.next[key])
	}
	return nil
}

func awaitCount(t *testing.T, what string, count *atomic.Int64, want int64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); count.Load() < want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d messages are %s, want %d", count.Load(), what, want)
		}
	}
}

// The broker is killed under load, again and again, with segments so small
// that it is always rolling one, and is killed once more while it recovers.
func TestKillInALoop(t *testing.T) {
	t.Parallel()
	const kills, writers = 12, 16
	data := t.TempDir()
	p := proctest.Start(t, data, append(proctest.LastingAddresses(t), "--max-bytes-per-file=16KiB")...)
	call(t, "POST", p.HTTPAddress, "/topic/create?topic=orders&partition_num=3&orderedmulti=true", "")

	config := nsq.NewConfig()
	config.PubTimeout, config.Logger = time.Minute, slog.New(slog.DiscardHandler)
	seen := &ledger{t: t, next: map[string]int{}, ids: map[string]nsq.MessageID{}}
	consumer, err := nsq.NewConsumer("orders", "c", config)
	must(t, err)
	consumer.AddConcurrentHandlers(seen, 8)
	must(t, consumer.ConnectToNSQLookupd(p.HTTPAddress))
	defer func() { consumer.Stop(); <-consumer.StopChan }()
	producer, err := nsq.NewTopicProducerMgr([]string{"orders"}, config)
	must(t, err)
	defer producer.Stop()
	must(t, producer.ConnectToNSQLookupd(p.HTTPAddress))

	var confirmed atomic.Int64
	var done atomic.Bool
	var writing sync.WaitGroup
	stopWriting := func() { done.Store(true); writing.Wait() }
	defer stopWriting()
	for w := range writers {
		writing.Go(func() {
			key := fmt.Sprint("key-", w)
			for n := 0; !done.Load(); n++ {
				body := fmt.Appendf(nil, "%s %d %s", key, n, strings.Repeat("x", 500))
				if _, _, _, err := producer.PublishOrdered("orders", []byte(key), body); err != nil {
					t.Errorf("%s %d: %v", key, n, err)
					return
				}
				confirmed.Add(1)
			}
		})
	}

	rng, startTook := rand.New(rand.NewPCG(1, 2)), 20*time.Millisecond
	for range kills {
		awaitCount(t, "handled", &seen.handled, seen.handled.Load()+100)
		awaitCount(t, "confirmed", &confirmed, confirmed.Load()+100+rng.Int64N(300))
		p.Kill()
		p = p.Relaunch()
		time.Sleep(time.Duration(rng.Int64N(int64(startTook))))
		p.Kill()
		began := time.Now()
		p = p.Restart()
		startTook = time.Since(began)
	}
	stopWriting()
	awaitCount(t, "handled", &seen.handled, confirmed.Load())

	if segments, _ := filepath.Glob(filepath.Join(data, "topics/*/*/*.seg")); len(segments) < 2*kills {
		t.Errorf("only %d segments were made", len(segments))
	}
	if stats := call(t, "GET", p.HTTPAddress, "/stats?format=json", ""); !strings.Contains(stats, `"health":"OK"`) ||
		!strings.Contains(stats, fmt.Sprintf(`"message_count":%d,`, confirmed.Load())) {
		t.Errorf("%d messages were confirmed, but the stats are %s", confirmed.Load(), stats)
	}
}
