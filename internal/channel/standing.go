package channel

// State says where a message is on its way through a channel.
type State string

// The states.
const (
	Queued        State = "queued" // for a consumer, or behind its key
	InFlight      State = "in_flight"
	Delayed       State = "delayed"
	DeadLettering State = "dead_lettering"
	Done          State = "finished" // or skipped, expired or dead-lettered
	Before        State = "before_channel"
)

// Setback says how a message's last delivery ended.
type Setback string

// The setbacks.
const (
	Requeued     Setback = "requeued"
	TimedOut     Setback = "timed_out"
	ConsumerLeft Setback = "consumer_left"
)

// Standing is where a message stands in a channel.
type Standing struct {
	State      State
	Deliveries uint16
	Setback    Setback // empty if it has had none, or that is not known
	Due        int64   // of a delay, or the timeout of a delivery, in Unix nanoseconds
	Behind     int     // messages known to wait for its key
}
