// Package trace logs the steps of traced messages, and finds them again.
package trace

import "example.com/strand/internal/message"

// Step is something that happened to a message.
type Step string

// The steps.
const (
	Published    Step = "published"
	Delivered    Step = "delivered"
	Finished     Step = "finished"
	Requeued     Step = "requeued"
	TimedOut     Step = "timed_out"
	Delayed      Step = "delayed"
	Expired      Step = "expired"
	DeadLettered Step = "dead_lettered"
	Filtered     Step = "filtered"
	Dropped      Step = "dropped" // by an operator or a length limit
)

// Event is one step of one message or, if they have no trace id, of several with consecutive ids.
type Event struct {
	Time           int64 // Unix nanoseconds
	Step           Step
	Topic, Channel string // no channel for Published
	ID             message.ID
	Count          int
	TraceID        message.TraceID
	Attempts       uint16
	Host           string // the client's own text, or empty
	Due            int64  // of Delayed
	Reason         message.Reason
}

// Append adds e to events, as part of the last one if it can.
func Append(events []Event, e *Event) []Event {
	if n := len(events) - 1; n >= 0 && e.TraceID == 0 {
		last, same := &events[n], *e
		if same.ID, same.Count = last.ID, last.Count; last.ID+message.ID(last.Count) == e.ID && same == *last {
			last.Count += e.Count
			return events
		}
	}
	return append(events, *e)
}
