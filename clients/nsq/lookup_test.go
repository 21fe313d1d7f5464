package nsq_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
)

func neverGiveUpDialling(c *nsq.Config) { c.DialTimeout = time.Hour }

// silentAndRestarting returns a lookup address that never answers, and one that
// fails three times before it lists m.
func silentAndRestarting(t *testing.T, m *mock) []string {
	var asked atomic.Int64
	list := listing(m.address)
	return []string{listen(t).Addr().String(), serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1) <= 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		list(w, r)
	})}
}

func TestASilentLookupDelaysNoRetry(t *testing.T) {
	t.Run("of a producer", func(t *testing.T) {
		t.Parallel()
		m := newMock(t)
		p, err := nsq.NewTopicProducerMgr(nil, config(neverGiveUpDialling))
		must(t, err)
		defer p.Stop()
		must(t, p.ConnectToNSQLookupds(silentAndRestarting(t, m)))
		result := background(func() error { return p.Publish("t", []byte("a")) })
		peer := m.routed(partitions(1, 1))
		peer.batch()
		peer.confirm(1)
		must(t, receive(t, result))
	})
	t.Run("of a consumer", func(t *testing.T) {
		g, m := newGate(t), newMock(t)
		c := newConsumer(t, 1, g.handle, neverGiveUpDialling)
		connected := background(func() error { return c.ConnectToNSQLookupds(silentAndRestarting(t, m)) })
		m.subscribed(2)
		must(t, receive(t, connected))
	})
	t.Run("of a known node", func(t *testing.T) {
		g, m := newGate(t), newMock(t)
		c := newConsumer(t, 1, g.handle, neverGiveUpDialling)
		must(t, c.ConnectToNSQLookupd(listen(t).Addr().String()))
		m.connect(c, 2).hangUp()
		m.greeted().hangUp()
		m.subscribed(2).sync()
	})
}
