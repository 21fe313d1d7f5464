package nsq_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/message"
)

func maxAttempts(n uint16) option { return func(c *nsq.Config) { c.MaxAttempts = n } }

// obey does what a message's body says.
func obey(m *nsq.Message) error {
	switch body := string(m.Body); {
	case strings.HasPrefix(body, "fail"):
		return errors.New("no such card")
	case body == "panic":
		panic("nil card")
	case body == "requeue":
		m.Requeue(time.Second)
		return errors.New("not yet")
	case body == "reject":
		m.Reject(strings.Repeat("é", 200))
	}
	return nil
}

func TestTheDefaultLimitCountsOnlyFailures(t *testing.T) {
	t.Parallel()
	c := newConsumer(t, 0, nil, func(c *nsq.Config) { c.MaxRequeueDelay = time.Minute })
	c.AddConcurrentHandlerFuncs(obey, func(*nsq.Message) { t.Error("a message that may be kept was logged as failed") }, 1)
	p := newMock(t).connect(c, 2)
	tentative := func(detail string) message.Rejection {
		return message.Rejection{Reason: message.AttemptLimit, Detail: detail, Tentative: true, Delay: time.Minute}
	}
	p.deliver(1, 14, "fail")
	p.expectAbout("REQ", 1, " 60000")
	p.deliver(1, 15, "fail")
	p.expectRejection(1, tentative("no such card"))
	p.deliver(1, 16, "panic")
	p.expectRejection(1, tentative("panic: nil card"))
	p.deliver(1, 17, "requeue")
	p.expectAbout("REQ", 1, " 1000")
	p.deliver(1, message.MaxAttempts, "succeed")
	p.expectFins(1)
	p.deliver(2, 1, "reject")
	p.expectRejection(2, message.Rejection{Reason: message.Rejected, Detail: strings.Repeat("é", 128)})
	equal(t, "rejected", c.Stats().MessagesRejected, 3)
}

func TestAChosenLimitIsFinal(t *testing.T) {
	t.Parallel()
	c, logged := newConsumer(t, 0, nil, maxAttempts(15)), make(chan string, 10)
	c.AddConcurrentHandlerFuncs(obey, func(m *nsq.Message) {
		switch logged <- string(m.Body); string(m.Body) {
		case "fail, and be saved elsewhere":
			m.Finish()
		case "panic":
			panic("nil logger")
		}
	}, 1)
	p := newMock(t).connect(c, 2)
	final := func(detail string) message.Rejection {
		return message.Rejection{Reason: message.AttemptLimit, Detail: detail}
	}
	p.deliver(1, 15, "fail")
	p.expectRejection(1, final("no such card"))
	p.deliver(2, 15, "requeue")
	p.expectAbout("REQ", 2, " 1000")
	p.deliver(2, 16, "would succeed")
	p.expectRejection(2, final("delivered again after the consumer's limit of 15 attempts"))
	p.deliver(3, 15, "fail, and be saved elsewhere")
	p.expectFins(3)
	p.deliver(4, 15, "panic")
	p.expectAbout("REQ", 4, " 900000")
	p.deliver(4, 16, "panic")
	p.expectRejection(4, final("panic: nil logger"))
	for _, want := range []string{"fail", "would succeed", "fail, and be saved elsewhere", "panic"} {
		equal(t, "logged", receive(t, logged), want)
	}
}
