package nsq_test

import (
	"context"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
)

func TestAnUnreadChannelHoldsUpNoOther(t *testing.T) {
	const each = 500
	p := newProducer(t, startBroker(t, 1, false).TCPAddress)
	var log logLines
	p.SetLogger(&log, nsq.LogLevelWarning)
	abandoned, late, prompt := make(chan *nsq.ProducerTransaction), make(chan *nsq.ProducerTransaction, 3), make(chan *nsq.ProducerTransaction)
	for i := range each {
		for _, done := range []chan *nsq.ProducerTransaction{abandoned, late, prompt} {
			must(t, p.PublishAsync("t", []byte("x"), done, i))
		}
	}
	readInOrder := func(done chan *nsq.ProducerTransaction) {
		for i := range each {
			txn := receive(t, done)
			equal(t, "outcome", txn.Args[0].(int), i)
			equal(t, "response", string(txn.ResponseData), "OK")
		}
	}
	readInOrder(prompt)
	eventually(t, "both draw a warning", func() bool { return log.count("is not being read") >= 2 })
	readInOrder(late)
	must(t, receive(t, background(func() error { return p.StopContext(t.Context()) })))
	equal(t, "reports of dropped outcomes", log.count(`unread count="500"`), 1)
}

func TestUnreadOutcomesAreBounded(t *testing.T) {
	const limit = 1 << 17
	p := newProducer(t, startBroker(t, 1, false).TCPAddress)
	body := []byte("x")
	refuses := func(done chan *nsq.ProducerTransaction) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		failsWith(t, p.PublishAsyncContext(ctx, "t", body, done), nsq.ErrRefused, context.DeadlineExceeded)
	}
	for range 2 {
		abandoned := make(chan *nsq.ProducerTransaction)
		for range limit {
			if err := p.PublishAsync("t", body, abandoned); err != nil {
				t.Fatal(err)
			}
		}
		refuses(abandoned)
	}
	refuses(make(chan *nsq.ProducerTransaction, 1))
	must(t, p.Publish("t", body))
}
