package partition

import (
	"slices"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
)

func (ch *liveChannel) tagNamed(tag string) channel.Tag {
	return channel.Tag(slices.Index(ch.tags, tag) + 1)
}

// tagOf says which consumers get r. Headers are read only while some want a tag.
func (ch *liveChannel) tagOf(r *message.Record) channel.Tag {
	if len(ch.tags) == 0 || len(r.Headers) == 0 {
		return 0
	}
	return ch.tagNamed(message.DispatchTag(r.Headers))
}

// setTags shares the messages out anew, as a tag has gained its first consumer or lost its last.
func (ch *liveChannel) setTags(tags []string) {
	ch.tags = tags
	for _, c := range ch.consumers {
		c.flight.Tag = ch.tagNamed(c.tag)
	}
	ch.window.SetTags(len(tags), func(o message.Offset) channel.Tag {
		r := decoded(ch.recalled[o].Record)
		return ch.tagOf(&r)
	})
}
