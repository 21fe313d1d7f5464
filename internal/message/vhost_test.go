package message

import (
	"testing"

	"pgregory.net/rapid"
)

func TestEachTopicHasOneFullName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := Vhost(rapid.StringMatching(`[a/%2F é#]{1,6}`).Draw(t, "vhost"))
		local := rapid.StringMatching(`[ab.]{1,3}(#ephemeral)?`).Draw(t, "topic")
		full := v.Topic(local)
		if gotVhost, gotLocal := SplitTopic(full); gotVhost != v || gotLocal != local || CheckTopic(full) != nil || Ephemeral(full) != Ephemeral(local) {
			t.Fatalf("%q came back as %q and %q: %v", full, gotVhost, gotLocal, CheckTopic(full))
		}
		if in, _ := SplitTopic(DeadTopic(full, "c#ephemeral")); in != v || CheckTopic(DeadTopic(full, "c")) != nil {
			t.Fatalf("the dead letters of %q go to %q", full, DeadTopic(full, "c"))
		}
	})
	for _, full := range []string{"%2F/a", "/a", "%61/a", "a/b/c", "a/", "%/a", "a:b/c"} {
		if CheckTopic(full) == nil {
			t.Errorf("%q passes", full)
		}
	}
}
