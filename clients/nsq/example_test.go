package nsq_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/strand/clients/nsq"
)

// An account's events are handled in order, although one fails at first.
func Example() {
	lookupAddress, stopBroker := exampleBroker()
	defer stopBroker()
	cfg := nsq.NewConfig()
	cfg.EnableOrdered = true

	producer, err := nsq.NewTopicProducerMgr([]string{"accounts"}, cfg)
	check(err)
	defer producer.Stop()
	check(producer.ConnectToNSQLookupd(lookupAddress))
	for _, event := range []string{"opened", "credited", "closed"} {
		_, _, _, err := producer.PublishOrdered("accounts", []byte("account-7"), []byte(event))
		check(err)
	}

	consumer, err := nsq.NewConsumer("accounts", "ledger", cfg)
	check(err)
	consumer.SetLogger(nil, nsq.LogLevelError)
	consumer.AddConcurrentHandlers(nsq.HandlerFunc(func(m *nsq.Message) error {
		if string(m.Body) == "credited" && m.Attempts == 1 {
			return errors.New("the database is busy")
		}
		fmt.Printf("%s %s, attempt %d\n", m.Key, m.Body, m.Attempts)
		if string(m.Body) == "closed" {
			consumer.Stop()
		}
		return nil
	}), 8)
	check(consumer.ConnectToNSQLookupd(lookupAddress))
	<-consumer.StopChan
	// Output:
	// account-7 opened, attempt 1
	// account-7 credited, attempt 2
	// account-7 closed, attempt 1
}

func ExampleTopicProducerMgr_PublishContext() {
	lookupAddress, stopBroker := exampleBroker()
	defer stopBroker()
	producer, err := nsq.NewTopicProducerMgr(nil, nsq.NewConfig())
	check(err)
	defer producer.Stop()
	check(producer.ConnectToNSQLookupd(lookupAddress))

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, body := range []string{"hello", ""} {
		switch err := producer.PublishContext(ctx, "greetings", []byte(body)); {
		case err == nil:
			fmt.Println("stored")
		case errors.Is(err, nsq.ErrOutcomeUnknown):
			fmt.Println("perhaps stored:", err)
		default:
			fmt.Println("not stored:", err)
		}
	}
	// Output:
	// stored
	// not stored: refused: a message body is empty
}

func ExampleTopicProducerMgr_PublishOrderedAsync() {
	lookupAddress, stopBroker := exampleBroker()
	defer stopBroker()
	producer, err := nsq.NewTopicProducerMgr(nil, nsq.NewConfig())
	check(err)
	defer producer.Stop()
	check(producer.ConnectToNSQLookupd(lookupAddress))

	events := []string{"opened", "credited", "closed"}
	done := make(chan *nsq.ProducerTransaction, len(events))
	for _, event := range events {
		check(producer.PublishOrderedAsync("accounts", []byte("account-7"), []byte(event), done, event))
	}
	for range events {
		outcome := <-done
		fmt.Println(outcome.Args[0], outcome.ID, outcome.Error)
	}
	// Output:
	// opened 1 <nil>
	// credited 2 <nil>
	// closed 3 <nil>
}

func ExampleMessage_GetJsonExt() {
	lookupAddress, stopBroker := exampleBroker()
	defer stopBroker()
	producer, err := nsq.NewTopicProducerMgr(nil, nsq.NewConfig())
	check(err)
	defer producer.Stop()
	check(producer.ConnectToNSQLookupd(lookupAddress))
	_, _, _, err = producer.PublishWithJsonExt("invoices", []byte("120.00"),
		&nsq.MsgExt{TraceID: 42, Custom: map[string]string{"currency": "EUR"}})
	check(err)

	consumer, err := nsq.NewConsumer("invoices", "mailer", nsq.NewConfig())
	check(err)
	consumer.AddHandler(nsq.HandlerFunc(func(m *nsq.Message) error {
		defer consumer.Stop()
		ext, err := m.GetJsonExt()
		if err != nil {
			return err
		}
		fmt.Printf("%s %s, trace %d\n", m.Body, ext.Custom["currency"], ext.TraceID)
		return nil
	}))
	check(consumer.ConnectToNSQLookupd(lookupAddress))
	<-consumer.StopChan
	// Output: 120.00 EUR, trace 42
}
