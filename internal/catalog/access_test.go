package catalog

import (
	"fmt"
	"log/slog"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/strand/internal/message"
)

const storedAccess = `{"version":1,"kind":"snapshot","body":{"cluster":0,"revision":4,"last_topic":0,"last_channel":0,"nodes":null,"topics":null,"tombstones":{},` +
	`"users":[{"name":"ann","role":"none","permissions":{"shop":{"configure":"","write":"^orders$","read":"pay"}},"hash":"$sesame"}],` +
	`"vhosts":[{"name":"/","max_connections":9},{"name":"shop","max_topics":2}]}}`

func withAccess(t *testing.T) *State {
	return apply(t, New(), CreateVhost{"shop", 2, 0}, UpdateVhost{"/", nil, new(9)}, CreateUser{"ann", "$sesame", ""},
		SetPermission{"ann", "shop", Permission{Write: "^orders$", Read: "pay"}})
}

func TestAccessInSnapshots(t *testing.T) {
	equal(t, dump(t, withAccess(t)), storedAccess)
	s := New()
	if err := s.Restore([]byte(storedAccess)); err != nil {
		t.Fatal(err)
	}
	equal(t, s.Access().Users(), withAccess(t).Access().Users())
	r, ok := s.Access().Rights("ann", "shop")
	equal(t, []bool{ok, r.Configure.Matches("orders"), r.Write.Matches("orders"), r.Write.Matches("orders2"), r.Read.Matches("repaying")},
		[]bool{true, false, true, false, true})
	if s.Restore([]byte(strings.Replace(storedAccess, "pay", "(", 1))) == nil {
		t.Error("restored a pattern that does not compile")
	}
}

func TestAccessRefusals(t *testing.T) {
	s := apply(t, withAccess(t), start(1), CreateTopic{Name: "shop/t", Partitions: 1}, CreateChannel{Topic: "shop/t", Channel: "c"})
	for _, tc := range []struct {
		cmd  Command
		want error
		text string
	}{
		{CreateUser{"", "$h", ""}, ErrInvalid, "1 to 128"},
		{CreateUser{"a:b", "$h", ""}, ErrInvalid, "letters"},
		{CreateUser{"a/b", "$h", ""}, ErrInvalid, "letters"},
		{CreateUser{"bob\n", "$h", ""}, ErrInvalid, "letters"},
		{CreateUser{strings.Repeat("a", 129), "$h", ""}, ErrInvalid, "1 to 128"},
		{CreateUser{"Guest", "$h", ""}, ErrInvalid, "reserved"},
		{CreateUser{"anonymous", "$h", ""}, ErrInvalid, "reserved"},
		{CreateUser{"bob", "", ""}, ErrInvalid, "hash"},
		{CreateUser{"bob", "$h", "root"}, ErrInvalid, `"root"`},
		{CreateUser{"ann", "$h", ""}, ErrUserExists, "ann"},
		{UpdateUser{"ann", "plain", ""}, ErrInvalid, "hash"},
		{UpdateUser{"ann", "$h", "root"}, ErrInvalid, "role"},
		{UpdateUser{Name: "bob"}, ErrUserNotFound, "bob"},
		{DeleteUser{"bob"}, ErrUserNotFound, "bob"},
		{SetPermission{User: "bob", Vhost: "/"}, ErrUserNotFound, "bob"},
		{SetPermission{User: "ann", Vhost: "lab"}, ErrVhostNotFound, "lab"},
		{SetPermission{"ann", "/", Permission{Write: "*"}}, ErrInvalid, "write: error parsing"},
		{SetPermission{"ann", "/", Permission{Read: strings.Repeat("a", 1025)}}, ErrInvalid, "read: pattern has 1025 bytes"},
		{SetPermission{"ann", "/", Permission{Configure: "(abc){999}"}}, ErrInvalid, "configure: pattern has over"},
		{ClearPermission{"ann", "lab"}, ErrVhostNotFound, "lab"},
		{CreateVhost{}, ErrInvalid, "vhost name"},
		{CreateVhost{"a:b", 0, 0}, ErrInvalid, "':'"},
		{CreateVhost{"lab", -1, 0}, ErrInvalid, "max_topics"},
		{CreateVhost{"shop", 3, 0}, ErrVhostExists, "max_topics 2"},
		{UpdateVhost{"shop", nil, new(-1)}, ErrInvalid, "max_connections"},
		{UpdateVhost{Name: "lab"}, ErrVhostNotFound, "lab"},
		{DeleteVhost{"/"}, ErrInvalid, "default"},
		{DeleteVhost{"lab"}, ErrVhostNotFound, "lab"},
		{DeleteVhost{"shop"}, ErrVhostInUse, "has 1"},
		{CreateTopic{Name: "lab/t", Partitions: 1}, ErrVhostNotFound, "lab"},
		{CreateTopic{Name: "%2F/t", Partitions: 1}, ErrInvalid, "name"},
		{SetPolicy{"shop/t", "c", Policy{}, Policy{DeadLetter: "t"}}, ErrInvalid, "own topic"},
		{SetPolicy{"shop/t", "c", Policy{}, Policy{DeadLetter: "lab/t"}}, ErrInvalid, "dead_letter"},
	} {
		refuses(t, s, tc.cmd, tc.want, tc.text)
	}
}

func TestDeletedVhostTakesItsPermissions(t *testing.T) {
	s := apply(t, withAccess(t), SetPermission{"ann", "/", Permission{Read: "a"}}, DeleteVhost{"shop"}, CreateVhost{Name: "shop"})
	equal(t, s.Access().User("ann").Permissions, map[message.Vhost]Permission{"/": {Read: "a"}})
	_, has := s.Access().Rights("ann", "shop")
	equal(t, has, false)
}

func TestHashDoesNotShow(t *testing.T) {
	a := withAccess(t).Access()
	u := a.User("ann")
	var out strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		fmt.Fprintf(&out, strings.Repeat(verb, 4), u, *u, u.Hash, CreateUser{Hash: u.Hash})
	}
	for _, h := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
		slog.New(h).Info("", "user", u, "users", a.Users(), "hash", u.Hash)
	}
	if strings.Contains(out.String(), "sesame") {
		t.Error(out.String())
	}
}

func TestLimits(t *testing.T) {
	topic := func(name string, partitions int) Command { return CreateTopic{Name: name, Partitions: partitions} }
	lot := func(name string) Command { return CreateTopic{Name: name, Partitions: 1, Parking: true} }
	channel := func(topic, name string) Command { return CreateChannel{Topic: topic, Channel: name} }
	s := apply(t, withAccess(t), start(1))
	s.limits = limits{topics: 4, partitions: 6, channels: 3, topicChannels: 2, users: 1, vhosts: 2, permissions: 1, parking: 1}

	refuses(t, s, CreateUser{"bob", "$h", ""}, ErrLimit, "1 users")
	refuses(t, s, CreateVhost{Name: "lab"}, ErrLimit, "2 vhosts")
	refuses(t, s, SetPermission{User: "ann", Vhost: "/"}, ErrLimit, "1 permissions")
	apply(t, s, CreateUser{"ann", "$sesame", ""}, CreateVhost{"shop", 2, 0}, SetPermission{User: "ann", Vhost: "shop"})

	apply(t, s, topic("shop/a", 1), topic("shop/b", 1))
	refuses(t, s, topic("shop/c.dead", 1), ErrLimit, `vhost "shop" can have at most 2 topics`)
	refuses(t, s, topic("shop/a", 1), ErrTopicExists, "shop/a")
	apply(t, s, lot("shop/c.dead"))
	refuses(t, s, lot("shop/d.dead"), ErrLimit, "max_topics")

	refuses(t, s, topic("a", 4), ErrLimit, "6 partitions")
	apply(t, s, topic("a", 2), GrowTopic{"a", 3})
	refuses(t, s, GrowTopic{"a", 4}, ErrLimit, "6 partitions")
	refuses(t, s, topic("b", 1), ErrLimit, "4 topics")
	apply(t, s, lot("a.dead"))
	refuses(t, s, lot("b.dead"), ErrLimit, "4 topics")

	apply(t, s, channel("a", "x"), channel("a", "y"), channel("a", "y"), channel("shop/a", "x"))
	refuses(t, s, channel("a", "z"), ErrLimit, "a topic can have at most 2 channels")
	refuses(t, s, channel("shop/a", "y"), ErrLimit, "a cluster can have at most 3 channels")
	apply(t, s, CreateChannel{Topic: "a.dead", Channel: "aside", Aside: true})

	apply(t, s, DeleteTopic{Topic: "a"}, channel("shop/a", "y"), UpdateVhost{"shop", new(math.MaxInt), nil}, lot("shop/d.dead"))
	equal(t, s.TopicsIn("shop"), 4)
}

func TestAccessProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, replica := New(), New()
		_ = s.Apply(start(1))
		show := func(a *Access) string { return fmt.Sprint(a.stored()) }
		seen := map[*Access]string{}
		for range 40 {
			user, vhost := rapid.SampledFrom([]string{"ann", "bob"}).Draw(t, "user"), rapid.SampledFrom([]message.Vhost{"/", "a/b"}).Draw(t, "vhost")
			n := rapid.IntRange(0, 2).Draw(t, "n")
			hash, role := []PasswordHash{"$a", "$b", ""}[n], []Role{"", RoleMonitor, RoleAdministrator}[n]
			topic := vhost.Topic(rapid.SampledFrom([]string{"t", "e#ephemeral"}).Draw(t, "topic"))
			cmd := rapid.SampledFrom([]Command{
				CreateUser{user, hash, role}, CreateVhost{vhost, n, 0}, SetPermission{user, vhost, Permission{Read: "a("[:n]}},
				CreateTopic{Name: topic, Partitions: 1}, CreateChannel{Topic: topic, Channel: user}, GrowTopic{topic, 2},
				UpdateUser{user, hash, role}, UpdateVhost{vhost, &n, nil}, ClearPermission{user, vhost},
				DeleteUser{user}, DeleteVhost{vhost}, DeleteTopic{Topic: topic}, DeleteChannel{Topic: topic, Channel: user},
			}).Draw(t, "command")

			before := dump(t, s)
			seen[s.Access()] = show(s.Access())
			if err := s.Apply(cmd); err != nil && dump(t, s) != before {
				t.Fatalf("%#v failed, yet changed the state", cmd)
			}
			if err := replica.Restore([]byte(before)); err != nil {
				t.Fatal(err)
			}
			_, _ = replica.Apply(cmd), replica.Apply(cmd)
			if replica.revision = s.revision; dump(t, replica) != dump(t, s) {
				t.Fatalf("%#v acts differently when repeated on a restored state", cmd)
			}
			if fmt.Sprint(replica.tally, replica.access.permissions) != fmt.Sprint(s.tally, s.access.permissions) {
				t.Fatalf("after %#v the tally is %v, and a fresh one %v", cmd, s.tally, replica.tally)
			}
			_, noVhost := s.Access().Vhost(vhost)
			if _, has := s.Access().Rights(user, vhost); noVhost != nil && (has || s.TopicsIn(vhost) > 0) {
				t.Fatalf("%#v left something in a vhost that does not exist", cmd)
			}
		}
		for a, text := range seen {
			if show(a) != text {
				t.Fatalf("%s changed in place to %s", text, show(a))
			}
		}
	})
}
