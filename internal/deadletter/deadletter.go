// Package deadletter decides what a dead letter holds and where it goes.
package deadletter

import (
	"fmt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// New returns the dead letter of a stored record, and its history, which begins with death.
// It loses its terms: they were for the topic that it leaves.
func New(stored []byte, death message.Death) (message.Batch, []message.Death, error) {
	var r message.Record
	if _, err := r.Decode(stored); err != nil {
		return message.Batch{}, nil, fmt.Errorf("dead letter %d: %w", death.ID, err)
	}
	r.Headers, r.Terms = message.WithDeath(r.Headers, death), message.Terms{}
	var letter message.Batch
	letter.Add(&r)
	return letter, message.Deaths(r.Headers), nil
}

// Takes reports whether a letter with this history, latest first, may go to
// target, which is nil if it is missing. Any other letter is parked.
func Takes(target *catalog.Topic, history []message.Death) bool {
	return target != nil && target.Extended && !loops(message.LocalName(target.Name), history)
}

// loops reports whether the letter has died in topic, and nobody has chosen its
// way since. It could then go round for ever.
func loops(topic string, history []message.Death) bool {
	for _, d := range history {
		if d.Reason == message.Rejected || d.Reason == message.ByOperator {
			return false
		}
		if d.Topic == topic {
			return true
		}
	}
	return len(history) >= message.MaxDeaths // the loop may be longer than its memory
}
