package nsq_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

func TestAFullChannelRefusesOnlyWhatDoesNotFit(t *testing.T) {
	s := newStage(t, partitions(1, 1))
	for i := range message.RetryWindow {
		s.fly("k", fmt.Sprint("k", i))
	}
	s.queue("a", "fits")
	s.queue("b", "too large")
	s.queue("c", "no smaller")
	s.queue("d", "tiny")
	s.refuse(wire.ChannelFull)
	for range message.RetryWindow - 1 {
		s.refuse(wire.BadSequence)
	}
	got := s.outcomes(message.RetryWindow + 4)
	failsWith(t, got["k0"], nsq.ErrRefused, nsq.ErrChannelFull)
	failsWith(t, got["k1"], nsq.ErrRefused, nsq.ErrEarlierFailed)
	failsWith(t, got["tiny"], nsq.ErrRefused, nsq.ErrChannelFull)

	// With no link, these share a batch.
	s.queue("a", "fits")
	s.queue("b", "too large")
	s.queue("c", "no smaller")
	s.queue("d", "tiny")
	expect := func(records string, sequence message.Sequence) {
		t.Helper()
		want := s.first
		want.records, want.sequence = records, sequence
		equal(t, "batch", s.batch(), want)
	}
	s.route(partitions(1, 1))
	expect("a=fits b=too large c=no smaller d=tiny", 2)
	s.refuse(wire.ChannelFull)
	s.route(partitions(1, 1))
	expect("a=fits b=too large", 2)
	expect("c=no smaller d=tiny", 3)
	s.refuse(wire.ChannelFull)
	s.refuse(wire.BadSequence)
	s.route(partitions(1, 1))
	expect("a=fits", 2)
	expect("b=too large", 3)
	expect("c=no smaller d=tiny", 4)
	s.confirm(2)
	s.refuse(wire.ChannelFull)
	s.refuse(wire.BadSequence)
	s.route(partitions(1, 1))
	expect("d=tiny", 3)
	s.confirm(3)
	got = s.outcomes(4)
	must(t, errors.Join(got["fits"], got["tiny"]))
	failsWith(t, got["too large"], nsq.ErrRefused, nsq.ErrChannelFull)
	failsWith(t, got["no smaller"], nsq.ErrRefused, nsq.ErrChannelFull)
}

func TestLengthLimits(t *testing.T) {
	const limit = 37
	for overflow, calls := range map[nsq.Overflow]int{nsq.Refuse: 5000, nsq.RefuseAndDeadLetter: 60} {
		t.Run(string(overflow), func(t *testing.T) {
			b := startBroker(t, 1, false)
			admin, p := b.Admin(), newProducer(t, b.TCPAddress)
			must(t, admin.CreateChannel(t.Context(), "t", "c", nsq.Policy{MaxMessages: limit, Overflow: overflow}))
			done := make(chan *nsq.ProducerTransaction, calls)
			for i := range calls {
				must(t, p.PublishAsync("t", fmt.Append(nil, i), done, i))
			}
			var stored, refused []string
			for range calls {
				if txn := receive(t, done); txn.Error == nil {
					stored = append(stored, fmt.Sprint(txn.Args[0]))
				} else {
					failsWith(t, txn.Error, nsq.ErrRefused, nsq.ErrChannelFull)
					refused = append(refused, fmt.Sprint(txn.Args[0]))
				}
			}
			equal(t, "stored", len(stored), limit)
			equal(t, "the log", bodies(t, admin.MessagesFrom(t.Context(), "t", 0, 0)), strings.Join(stored, " "))
			if overflow == nsq.RefuseAndDeadLetter {
				letters := awaitCount(t, len(refused), admin.DeadLetters(t.Context(), "t", "c"))
				equal(t, "reason", letters[0].Deaths[0].Reason, nsq.DeathMaxLength)
			}

			_, got := collect(t, b)
			for range limit {
				receive(t, got)
			}
			must(t, p.Publish("t", []byte("room again")))
			equal(t, "body", string(receive(t, got).Body), "room again")
		})
	}
}

func TestBadTermsNeverReachABatch(t *testing.T) {
	s := newStage(t, partitions(1, 1))
	custom := func(name, value string) map[string]string { return map[string]string{name: value} }
	for want, ext := range map[string]nsq.MsgExt{
		"over the broker's limit of 1h0m0s": {Delay: time.Hour + 1},
		"a delay of 2h0m0s":                 {Custom: custom(nsq.HeaderDelay, "7200000")},
		"the delay (-1s)":                   {Delay: -time.Second},
		"the TTL (-1s)":                     {TTL: -time.Second},
		"from 0 to ten years":               {TTL: message.MaxTTL + 1},
		"differs from the field":            {TTL: time.Second, Custom: custom(nsq.HeaderTTL, "5")},
		`"##mine" is unknown`:               {Custom: custom("##mine", "x")},
		"a tag of 101 bytes":                {DispatchTag: strings.Repeat("x", 101)},
	} {
		_, _, _, err := s.p.PublishWithJsonExt("t", []byte("x"), &ext)
		failsWith(t, err, nsq.ErrRefused)
		mentions(t, err, want)
	}
	s.route(partitions(1, 1)) // it asks whether the limit has changed
	equal(t, "sequence", s.fly("k", "good").sequence, 2)
}

// The node that takes a batch may have a lower limit than the one that was asked.
func TestACallThatTheBrokerRefusesFailsAlone(t *testing.T) {
	s := newStage(t, partitions(1, 1))
	s.fly("k", "in the way")
	s.refuse(wire.NotLeader)
	s.expect("ROUTE t ordered")
	s.queue("k", "good")
	must(t, s.p.DeferredPublishAsync("t", time.Hour, []byte("bad"), s.done, "bad"))
	s.respondJSON(partitions(1, 1))
	s.batch()
	equal(t, "records", s.batch().records, "k=good =bad")
	s.confirm(2)
	s.refuse(wire.BadDelay)
	s.route(partitions(1, 1))
	equal(t, "records", s.batch().records, "k=good")
	equal(t, "records", s.batch().records, "=bad")
	s.confirm(3)
	s.refuse(wire.BadDelay)
	got := s.outcomes(3)
	must(t, got["good"])
	mentions(t, got["bad"], "E_BAD_DELAY")
}
