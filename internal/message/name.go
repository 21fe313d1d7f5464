package message

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

const (
	maxNameBytes     = 64
	maxDeadNameBytes = 255 // room for a topic's name and a channel's
	deadSuffix       = ".dead"
	ephemeralSuffix  = "#ephemeral"
)

var namePattern = regexp.MustCompile(`^[.a-zA-Z0-9_-]+(` + ephemeralSuffix + `)?$`)

// CheckName returns an error unless NSQ allows name for a topic or channel,
// or it is one of DeadTopic's longer ones.
func CheckName(name string) error {
	limit := maxNameBytes
	if strings.HasSuffix(name, deadSuffix) {
		limit = maxDeadNameBytes
	}
	if len(name) > limit || !namePattern.MatchString(name) {
		return fmt.Errorf("name %.80q is not 1 to %d letters, digits, '.', '_' or '-', with an optional %s",
			name, limit, ephemeralSuffix)
	}
	return nil
}

// Ephemeral reports whether the topic or channel called name goes with its last user.
func Ephemeral(name string) bool { return strings.HasSuffix(name, ephemeralSuffix) }

// DeadTopic returns the full name of the topic where a channel's dead letters are parked. It is never ephemeral.
func DeadTopic(topic, channel string) string {
	vhost, local := SplitTopic(topic)
	stem := strings.ReplaceAll(local+"."+channel, "#", "_")
	if room := maxDeadNameBytes - len(deadSuffix); len(stem) > room {
		sum := sha256.Sum256([]byte(stem))
		mark := fmt.Sprintf("-%x", sum[:8])
		stem = stem[:room-len(mark)] + mark
	}
	return vhost.Topic(stem + deadSuffix)
}
