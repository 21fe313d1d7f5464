package nsq

import (
	"context"
	"maps"
	"net/http"
)

// Selection is the messages on which a call acts. Such a call returns how many
// they were. If an id or key names none, it changes nothing and fails with the
// code MESSAGE_NOT_FOUND.
type Selection struct{ params query }

// ByID selects up to 1,000 messages, by the ids that a list gave.
func ByID(ids ...NewMessageID) Selection {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = id.text()
	}
	return Selection{query{"id": texts}}
}

// ByKey selects the message that holds a key.
func ByKey(key []byte) Selection { return Selection{query{"key": {string(key)}}} }

// All selects every delayed message, or every dead letter.
func All() Selection { return Selection{query{"all": {"true"}}} }

func (a *Admin) act(ctx context.Context, path, topic, channel string, s Selection) (count int, _ error) {
	q := ofChannel(topic, channel)
	maps.Copy(q, s.params)
	for p, err := range a.pages(ctx, http.MethodPost, path, q) {
		if err != nil {
			return count, err
		}
		count += p.Count
	}
	return count, nil
}

// ReleaseDelayed has delayed messages delivered now.
func (a *Admin) ReleaseDelayed(ctx context.Context, topic, channel string, s Selection) (int, error) {
	return a.act(ctx, "/channel/delayed/release", topic, channel, s)
}

// DropDelayed removes delayed messages from a channel, unhandled.
func (a *Admin) DropDelayed(ctx context.Context, topic, channel string, s Selection) (int, error) {
	return a.act(ctx, "/channel/delayed/drop", topic, channel, s)
}

// RetryHeld has messages that hold keys delivered again now.
func (a *Admin) RetryHeld(ctx context.Context, topic, channel string, s Selection) (int, error) {
	return a.act(ctx, "/channel/held/retry", topic, channel, s)
}

// SkipHeld removes messages that hold keys, unhandled, so that the keys move on.
func (a *Admin) SkipHeld(ctx context.Context, topic, channel string, s Selection) (int, error) {
	return a.act(ctx, "/channel/held/skip", topic, channel, s)
}

// DeadLetterHeld is SkipHeld that keeps the messages as dead letters.
func (a *Admin) DeadLetterHeld(ctx context.Context, topic, channel string, s Selection) (int, error) {
	return a.act(ctx, "/channel/held/deadletter", topic, channel, s)
}

// ResendDeadLetters sends dead letters back to the channel where they died, and to no other.
func (a *Admin) ResendDeadLetters(ctx context.Context, topic, channel string, s Selection) (int, error) {
	return a.act(ctx, "/channel/dead/resend", topic, channel, s)
}

// DropDeadLetters discards dead letters.
func (a *Admin) DropDeadLetters(ctx context.Context, topic, channel string, s Selection) (int, error) {
	return a.act(ctx, "/channel/dead/drop", topic, channel, s)
}
