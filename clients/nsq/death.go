package nsq

import (
	"time"

	"example.com/strand/internal/message"
)

// DeathReason says why a message became a dead letter.
type DeathReason string

// The values of Death.Reason.
const (
	DeathRejected    = DeathReason(message.Rejected)
	DeathMaxAttempts = DeathReason(message.AttemptLimit) // the consumer's or the channel's
	DeathExpired     = DeathReason(message.Expired)
	DeathMaxLength   = DeathReason(message.LengthLimit)
	DeathByOperator  = DeathReason(message.ByOperator)
)

// Death records the times that a message died in one channel for one reason.
// All but Count is of the latest.
type Death struct {
	Topic, Channel string
	Reason         DeathReason
	Detail         string // what Reject was given, or the handler's error
	Time           time.Time
	Count          int
	ID             NewMessageID // in Topic; zero if the publish was refused
	Attempts       uint16
}

// Deaths returns the message's history as a dead letter, latest first. Most have none.
func (m *Message) Deaths() []Death { return deathsOf(message.Deaths(m.ExtBytes)) }

func deathsOf(stored []message.Death) (deaths []Death) {
	for _, d := range stored {
		deaths = append(deaths, Death{d.Topic, d.Channel, DeathReason(d.Reason), d.Detail, d.Time, d.Count, NewMessageID(d.ID), d.Attempts})
	}
	return deaths
}

// DeadTopic returns the topic that holds the dead letters of a channel whose
// Policy names no other.
func DeadTopic(topic, channel string) string { return message.DeadTopic(topic, channel) }
