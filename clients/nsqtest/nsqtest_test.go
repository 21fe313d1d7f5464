package nsqtest_test

import (
	"net"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/clients/nsqtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMessagesOutlastARestart(t *testing.T) {
	b := nsqtest.Start(t)
	b.CreateTopic("orders", 4, true)
	b.CreateChannel("orders", "first")
	b.CreateChannel("orders", "second") // which would otherwise start after the messages

	producer, err := nsq.NewTopicProducerMgr([]string{"orders"}, nsq.NewConfig())
	must(t, err)
	defer producer.Stop()
	must(t, producer.ConnectToNSQLookupd(b.HTTPAddress))
	events := []string{"created", "paid", "shipped"}
	for _, event := range events {
		_, _, _, err := producer.PublishOrdered("orders", []byte("order-1"), []byte(event))
		must(t, err)
	}
	b.Restart()

	consumer, err := nsq.NewConsumer("orders", "second", nsq.NewConfig())
	must(t, err)
	got := make(chan string, len(events))
	consumer.AddConcurrentHandlers(nsq.HandlerFunc(func(m *nsq.Message) error { got <- string(m.Body); return nil }), 4)
	defer func() { consumer.Stop(); <-consumer.StopChan }()
	must(t, consumer.ConnectToNSQLookupd(b.HTTPAddress))
	for _, want := range events {
		select {
		case event := <-got:
			if event != want {
				t.Errorf("got %q, want %q", event, want)
			}
		case <-time.After(time.Minute):
			t.Fatalf("%q never came", want)
		}
	}
}

func TestPortsAreFreeWhenStopped(t *testing.T) {
	free := func(t *testing.T, b *nsqtest.Broker) {
		for _, address := range []string{b.TCPAddress, b.HTTPAddress} {
			l, err := net.Listen("tcp", address)
			must(t, err)
			l.Close()
		}
	}
	var b *nsqtest.Broker
	t.Run("user's test", func(t *testing.T) {
		b = nsqtest.Start(t)
		b.Stop()
		free(t, b)
		b.Restart()
	})
	free(t, b)
}
