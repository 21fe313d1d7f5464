package catalog

import (
	"testing"
	"time"

	"example.com/strand/internal/message"
)

func withChannel(t *testing.T) *State {
	return apply(t, withTopic(t), CreateChannel{Topic: "t", Channel: "c"})
}

func TestBadPoliciesAreRefusedByField(t *testing.T) {
	s := withChannel(t)
	for policy, text := range map[Policy]string{
		{TTL: -1}:                              "ttl must",
		{TTL: message.MaxTTL + 1}:              "ttl must",
		{MaxMessages: -1}:                      "max_messages",
		{MaxBytes: -1}:                         "max_bytes",
		{Overflow: "drop-head"}:                `overflow must be drop_oldest, refuse or refuse_dead_letter, not "drop-head"`,
		{MaxAttempts: -1}:                      "max_attempts",
		{MaxAttempts: message.MaxAttempts + 1}: "max_attempts",
		{Backoff: -1}:                          ": backoff",
		{Backoff: LongestBackoff + 1}:          ": backoff",
		{MaxBackoff: -1}:                       "max_backoff",
		{MaxBackoff: LongestBackoff + 1}:       "max_backoff",
		{Backoff: 2, MaxBackoff: 1}:            "max_backoff",
		{Expires: time.Second - 1}:             "expires",
		{DeadLetter: "a b"}:                    "dead_letter",
		{DeadLetter: "d#ephemeral"}:            "ephemeral",
		{DeadLetter: "t"}:                      "own topic",
	} {
		refuses(t, s, SetPolicy{Topic: "t", Channel: "c", New: policy}, ErrInvalid, text)
		refuses(t, s, CreateChannel{Topic: "t", Channel: "d", Policy: policy}, ErrInvalid, text)
	}
}

func TestSetPolicyComparesAndSets(t *testing.T) {
	one, two := Policy{MaxMessages: 1}, Policy{MaxMessages: 2, Overflow: DropOldest}
	s := apply(t, withChannel(t), SetPolicy{"t", "c", Policy{}, one}, SetPolicy{"t", "c", Policy{}, one}, CreateChannel{Topic: "t", Channel: "c", Policy: two})
	equal(t, s.Topic("t").Channels[0].Policy, one)
	equal(t, s.Topic("t").Refuses(), true)
	refuses(t, s, SetPolicy{"t", "c", Policy{}, two}, ErrConflict, "policy")
	equal(t, apply(t, s, SetPolicy{"t", "c", one, two}).Topic("t").Refuses(), false)
}

func TestOnlyAnOperatorReplacesAnOperatorsFilter(t *testing.T) {
	s := apply(t, withTopic(t), CreateChannel{Topic: "t", Channel: "c", Filter: "a"}, CreateChannel{Topic: "t", Channel: "c", Filter: "z"})
	has := func(filter string, fixed bool) {
		t.Helper()
		equal(t, s.Topic("t").Channels[0].Filter, filter)
		equal(t, s.Topic("t").Channels[0].FixedFilter, fixed)
	}
	has("a", false)
	refuses(t, s, SetFilter{"t", "c", "", "b", false}, ErrConflict, "filter")
	apply(t, s, SetFilter{"t", "c", "a", "b", false}, SetFilter{"t", "c", "b", "b", true}, SetFilter{"t", "c", "a", "b", false})
	has("b", true)
	refuses(t, s, SetFilter{"t", "c", "b", "", false}, ErrConflict, "filter")
	apply(t, s, SetFilter{"t", "c", "b", "", true})
	has("", false)
}

func TestAnAsideChannelIsNotTheFirstAndHasNoOrder(t *testing.T) {
	s := apply(t, New(), start(1), CreateTopic{Name: "t", Partitions: 1, Ordered: true},
		CreateChannel{Topic: "t", Channel: "a", Aside: true}, CreateChannel{Topic: "t", Channel: "a", Ordered: true},
		CreateChannel{Topic: "t", Channel: "b#ephemeral"}, CreateChannel{Topic: "t", Channel: "c"}, CreateChannel{Topic: "t", Channel: "d", Aside: true})
	for _, ch := range s.Topic("t").Channels {
		if !ch.FromStart || ch.Aside != (ch.Order == OrderNone) {
			t.Errorf("%+v", ch)
		}
	}
	refuses(t, s, SetOrder{"t", "a", OrderKey}, ErrInvalid, "no order")
}

func TestSetTraced(t *testing.T) {
	s := withChannel(t)
	for _, channel := range []string{"", "c"} {
		equal(t, apply(t, s, SetTraced{"t", channel, true}).Topic("t").Traces(), true)
		equal(t, s.Topic("t").Traced, channel == "")
		equal(t, apply(t, s, SetTraced{"t", channel, false}).Topic("t").Traces(), false)
	}
	refuses(t, s, SetTraced{"t", "d", true}, ErrChannelNotFound, `"d"`)
}

func TestUpdateTopicChangesWhatItNames(t *testing.T) {
	s := apply(t, New(), start(1), CreateTopic{Name: "t", Partitions: 1, Retention: 1, RetentionBytes: 2})
	want := *s.Topic("t")
	apply(t, s, UpdateTopic{Topic: "t", ID: 1, Extend: true, NoAutoChannels: new(true)}, UpdateTopic{Topic: "t", ID: 1, Retention: new(time.Duration(0))})
	want.Extended, want.NoAutoChannels, want.Retention = true, true, 0
	equal(t, *s.Topic("t"), want)
	refuses(t, s, UpdateTopic{Topic: "t", ID: 1, RetentionBytes: new(int64(-1))}, ErrInvalid, "retention_bytes")
	refuses(t, s, UpdateTopic{Topic: "t", ID: 2}, ErrTopicNotFound, "id 2")
}
