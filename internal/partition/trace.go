package partition

import (
	"example.com/strand/internal/message"
)

// traceSteps passes on the steps of ch's traced messages.
func (p *Partition) traceSteps(ch *liveChannel) {
	events := ch.window.TakeEvents()
	if len(events) == 0 {
		return
	}
	now := p.env.Now().Wall
	for i := range events {
		e := &events[i]
		e.Time, e.Topic, e.Channel, e.ID = now, p.topic.Name, ch.spec.Name, message.NewID(p.number, e.ID.Offset())
	}
	p.env.Trace(events)
}
