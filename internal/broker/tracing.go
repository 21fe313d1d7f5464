package broker

import (
	"fmt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/trace"
)

// host names the client in traces.
func (c *Client) host() string {
	if c.Hostname == "" || c.RemoteAddress == "" {
		return c.Hostname + c.RemoteAddress
	}
	return fmt.Sprintf("%.255s (%s)", c.Hostname, c.RemoteAddress)
}

// tracer logs a publish once its ids are known. It is nil if there is nothing to log.
type tracer struct {
	log   *trace.Log
	all   bool // not only the records with a trace id
	event trace.Event
}

// tracer is called before the store, so that its events come before any other step's.
func (p *Publisher) tracer(spec *catalog.Topic, has contents) *tracer {
	config := &p.b.config
	if config.Trace == nil || !has.traceIDs && !spec.Traces() {
		return nil
	}
	return &tracer{config.Trace, spec.Traces(), trace.Event{Time: config.Wall().UnixNano(), Step: trace.Published, Topic: spec.Name, Count: 1, Host: p.host}}
}

// stored logs records that were stored together, from the id first on.
func (t *tracer) stored(records []byte, first message.ID) {
	if t == nil {
		return
	}
	var events []trace.Event
	e := t.event
	e.ID = first
	for r := range message.Records(records) {
		if e.TraceID = r.TraceID; t.all || r.TraceID != 0 {
			events = trace.Append(events, &e)
		}
		e.ID++
	}
	t.log.Record(events)
}

// before returns a Confirmer for records that go to one partition, which logs them and then confirms done.
func (t *tracer) before(done Confirmer, records []byte) Confirmer {
	if t == nil {
		return done
	}
	return &traced{t, records, done}
}

type traced struct {
	*tracer
	records []byte
	done    Confirmer
}

func (t *traced) Confirm(r message.Receipt, err error) {
	if err == nil {
		t.stored(t.records, r.ID)
	}
	t.done.Confirm(r, err)
}
