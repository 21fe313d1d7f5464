package nsq_test

import (
	"context"
	"errors"
	"fmt"
	"path"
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

// Headers go in with PublishWithJsonExt, and come out with GetJsonExt.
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

// A message with a trace id logs each step, and one call finds them all.
func ExampleTopicProducerMgr_PublishAndTrace() {
	lookupAddress, stopBroker := exampleBroker()
	defer stopBroker()
	producer, err := nsq.NewTopicProducerMgr(nil, nsq.NewConfig())
	check(err)
	defer producer.Stop()
	check(producer.ConnectToNSQLookupd(lookupAddress))
	const traceID = 1001
	_, _, _, err = producer.PublishAndTrace("invoices", traceID, []byte("120.00"))
	check(err)

	consumer, err := nsq.NewConsumer("invoices", "mailer", nsq.NewConfig())
	check(err)
	consumer.AddHandler(nsq.HandlerFunc(func(m *nsq.Message) error {
		if m.Attempts == 1 {
			m.Requeue(0)
		} else {
			consumer.Stop()
		}
		return nil
	}))
	check(consumer.ConnectToNSQLookupd(lookupAddress))
	<-consumer.StopChan

	admin, err := nsq.NewAdmin(lookupAddress)
	check(err)
	timeline, err := admin.Trace(context.Background(), traceID)
	check(err)
	for _, event := range timeline.Events {
		fmt.Println(event.Step, path.Join(event.Topic, event.Channel))
	}
	// Output:
	// published invoices
	// delivered invoices/mailer
	// requeued invoices/mailer
	// delivered invoices/mailer
	// finished invoices/mailer
}

// A message can be due later than the longest delay that the broker allows: its
// handler delays it again until then. The default MaxAttempts does not count these.
func ExampleMessage_Requeue() {
	const longestDelay = 50 * time.Millisecond // 72 hours, in earnest
	lookupAddress, stopBroker := exampleBroker()
	defer stopBroker()
	producer, err := nsq.NewTopicProducerMgr(nil, nsq.NewConfig())
	check(err)
	defer producer.Stop()
	check(producer.ConnectToNSQLookupd(lookupAddress))
	due := time.Now().Add(4 * longestDelay)
	check(producer.DeferredPublish("reminders", longestDelay, []byte(due.Format(time.RFC3339Nano))))

	consumer, err := nsq.NewConsumer("reminders", "mailer", nsq.NewConfig())
	check(err)
	consumer.AddHandler(nsq.HandlerFunc(func(m *nsq.Message) error {
		due, err := time.Parse(time.RFC3339Nano, string(m.Body))
		if err != nil {
			m.Reject(err.Error())
		} else if left := time.Until(due); left > 0 {
			m.Requeue(min(left, longestDelay))
		} else {
			fmt.Println("reminder sent")
			consumer.Stop()
		}
		return nil
	}))
	check(consumer.ConnectToNSQLookupd(lookupAddress))
	<-consumer.StopChan
	fmt.Println("early:", time.Now().Before(due))
	// Output:
	// reminder sent
	// early: false
}

// A rejected message is kept as a dead letter, until an operator sends it back.
func ExampleAdmin_ResendDeadLetters() {
	lookupAddress, stopBroker := exampleBroker()
	defer stopBroker()
	producer, err := nsq.NewTopicProducerMgr(nil, nsq.NewConfig())
	check(err)
	defer producer.Stop()
	check(producer.ConnectToNSQLookupd(lookupAddress))
	check(producer.Publish("payments", []byte("120.00")))

	consumer, err := nsq.NewConsumer("payments", "billing", nsq.NewConfig())
	check(err)
	consumer.AddHandler(nsq.HandlerFunc(func(m *nsq.Message) error {
		if deaths := m.Deaths(); len(deaths) == 0 {
			m.Reject("the card has expired")
		} else {
			fmt.Printf("charged %s, after %d death\n", m.Body, deaths[0].Count)
			consumer.Stop()
		}
		return nil
	}))
	check(consumer.ConnectToNSQLookupd(lookupAddress))

	ctx := context.Background()
	admin, err := nsq.NewAdmin(lookupAddress)
	check(err)
	for found := false; !found; time.Sleep(10 * time.Millisecond) {
		if consumer.Stats().MessagesRejected == 0 {
			continue
		}
		for letter, err := range admin.DeadLetters(ctx, "payments", "billing") {
			check(err)
			fmt.Printf("%s lies in %s: %s, %s\n", letter.Body, letter.Topic, letter.Deaths[0].Reason, letter.Deaths[0].Detail)
			found = true
		}
	}
	_, err = admin.ResendDeadLetters(ctx, "payments", "billing", nsq.All())
	check(err)
	<-consumer.StopChan
	// Output:
	// 120.00 lies in payments.billing.dead: rejected, the card has expired
	// charged 120.00, after 1 death
}

// An operator gives a service a vhost and a login that may only publish orders.
func ExampleConfig_login() {
	httpsAddress, caFile, stopBroker := exampleTLSBroker()
	defer stopBroker()
	ctx := context.Background()
	cfg := nsq.NewConfig()
	cfg.Vhost, cfg.TlsV1 = "shop", true
	check(cfg.Set("tls_root_ca_file", caFile))

	admin, err := nsq.NewAdminWithConfig(httpsAddress, cfg) // guest, as this is the broker's machine
	check(err)
	check(admin.CreateVhost(ctx, "shop", nsq.VhostLimits{MaxTopics: 100}))
	check(admin.CreateTopic(ctx, "orders", nsq.TopicOptions{}))
	check(admin.CreateUser(ctx, "checkout", "correct horse", nsq.RoleNone))
	check(admin.SetPermission(ctx, "checkout", "shop", nsq.Permission{Write: "^orders$"}))

	cfg.Username, cfg.Password = "checkout", "correct horse"
	producer, err := nsq.NewTopicProducerMgr(nil, cfg)
	check(err)
	defer producer.Stop()
	producer.SetLogger(nil, nsq.LogLevelError)
	check(producer.ConnectToNSQLookupd(httpsAddress))
	for _, topic := range []string{"refunds", "orders"} {
		switch err := producer.Publish(topic, []byte("42")); {
		case errors.Is(err, nsq.ErrForbidden):
			fmt.Println(topic, "forbidden")
		default:
			check(err)
			fmt.Println(topic, "stored")
		}
	}
	// Output:
	// refunds forbidden
	// orders stored
}
