package wire

import (
	"testing"

	"pgregory.net/rapid"
)

func TestRouteIDHoldsTopicAndCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topic, partitions := rapid.Uint64Max(1<<48-1).Draw(t, "topic"), rapid.IntRange(1, 1<<16-1).Draw(t, "partitions")
		if id := NewRouteID(topic, partitions); id.Topic() != topic || id.Partitions() != partitions {
			t.Fatalf("%#x holds topic %d and %d partitions", id, id.Topic(), id.Partitions())
		}
	})
}
