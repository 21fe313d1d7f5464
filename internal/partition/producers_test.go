package partition

import (
	"testing"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

func TestProducerIsRememberedForItsRetryWindow(t *testing.T) {
	table := producers{}
	const sent = 20
	for s := range message.Sequence(sent) {
		table.record(&segment.Header{Producer: 1, Sequence: s + 1, Offset: message.Offset(10 * s)})
	}
	for s := range message.Sequence(sent + 2) {
		at, ok := table.find(1, s)
		if want := s > sent-message.RetryWindow && s <= sent; ok != want || ok && at.offset != message.Offset(10*(s-1)) {
			t.Errorf("sequence %d: %+v, %v", s, at, ok)
		}
	}
}

func TestOnlyTheOldestProducersAreForgotten(t *testing.T) {
	table := producers{}
	const newest = maxProducers + 1
	for id := range message.ProducerID(newest) {
		table.record(&segment.Header{Producer: id + 1, Sequence: 1, Time: int64(id+1) * int64(time.Second)})
	}
	if table.last(1) != 0 || table.last(maxProducers/4+2) != 1 || len(table) != maxProducers*3/4 {
		t.Errorf("past the bound, %d producers are kept", len(table))
	}
	table.expire()
	if want := int(producerLife / time.Second); len(table) != want || table.last(newest) != 1 {
		t.Errorf("after expiry %d producers are kept, want the newest %d", len(table), want)
	}
}
