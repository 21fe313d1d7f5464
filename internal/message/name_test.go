package message

import (
	"strings"
	"testing"
)

var names = map[string]bool{
	"a":                                    true,
	"Orders.v2_eu-1":                       true,
	"tail#ephemeral":                       true,
	strings.Repeat("a", 64):                true,
	strings.Repeat("a", 54) + "#ephemeral": true,
	strings.Repeat("a", 65):                false,
	strings.Repeat("a", 55) + "#ephemeral": false,
	strings.Repeat("a", 1000):              false,
	strings.Repeat("a", 250) + ".dead":     true,
	strings.Repeat("a", 251) + ".dead":     false,
	"":                                     false,
	"#ephemeral":                           false,
	"a#ephemeral#ephemeral":                false,
	"a#Ephemeral":                          false,
	"a b":                                  false,
	"a/b":                                  false,
	"a\n":                                  false,
	"a\x00":                                false,
	"é":                                    false,
}

func TestCheckName(t *testing.T) {
	for name, valid := range names {
		if err := CheckName(name); (err == nil) != valid {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestDeadTopic(t *testing.T) {
	if got := DeadTopic("orders", "billing"); got != "orders.billing.dead" {
		t.Errorf("got %q", got)
	}
	seen := map[string]bool{}
	for topic := range names {
		for channel := range names {
			if !names[topic] || !names[channel] {
				continue
			}
			dead := DeadTopic(topic, channel)
			if err := CheckName(dead); err != nil || Ephemeral(dead) || seen[dead] {
				t.Errorf("%q and %q give %q: %v", topic, channel, dead, err)
			}
			seen[dead] = true
		}
	}
}

func FuzzCheckName(f *testing.F) {
	const allowed = "._-0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for name := range names {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		stem, ephemeral := strings.CutSuffix(name, "#ephemeral")
		valid := (len(name) <= 64 || len(name) <= 255 && strings.HasSuffix(name, ".dead")) && stem != "" && strings.Trim(stem, allowed) == ""
		err := CheckName(name)
		if (err == nil) != valid || Ephemeral(name) != ephemeral {
			t.Fatalf("%q: %v, ephemeral %v", name, err, Ephemeral(name))
		}
		if err != nil && (len(err.Error()) > 1000 || strings.ContainsAny(err.Error(), "\r\n")) {
			t.Fatalf("the error is not one short line: %q", err)
		}
	})
}
