package nsqserver_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/nsqserver"
	"example.com/strand/internal/wire"
)

// use is a verb, as a client would use it on a topic.
type use struct {
	command string
	needs   string // the pattern that must match the topic; none if any client may send it
	native  bool
	// subscribed says that a SUB must come first, and so is what a client is refused.
	subscribed bool
	silent     bool      // it has no answer
	fails      wire.Code // its answer, as its message is not in flight
}

func uses(topic string, route wire.RouteID) map[string]use {
	id := strings.Repeat("0", wire.IDBytes)
	return map[string]use{
		"IDENTIFY": {command: identify(`{}`)},
		"NOP":      {command: "NOP\n", silent: true},
		"AUTH":     {command: cmd("AUTH", "shop/owner:"+password)},

		"PUB":        {command: cmd("PUB "+topic, "x"), needs: "write"},
		"MPUB":       {command: cmd("MPUB "+topic, multi("x")), needs: "write"},
		"DPUB":       {command: cmd("DPUB "+topic+" 1", "x"), needs: "write"},
		"PUB_TRACE":  {command: cmd("PUB_TRACE "+topic, u64(1)+"x"), needs: "write"},
		"MPUB_TRACE": {command: cmd("MPUB_TRACE "+topic+" 0", multi(u64(1)+"x")), needs: "write"},
		"PUB_EXT":    {command: cmd("PUB_EXT "+topic+" 0", ext(`{}`, "x")), needs: "write"},
		"MPUB_EXT":   {command: cmd("MPUB_EXT "+topic, multi(ext(`{}`, "x"))), needs: "write"},
		"PUB_BATCH":  {command: pubBatch(topic+" 0", route, 0, 0, record("x")), needs: "write", native: true},
		"ROUTE":      {command: "ROUTE " + topic + " plain own-hash\n", needs: "write", native: true},

		"SUB":          {command: "SUB " + topic + " a\n", needs: "read"},
		"SUB_ORDERED":  {command: "SUB_ORDERED " + topic + " b 0\n", needs: "read"},
		"SUB_ADVANCED": {command: "SUB_ADVANCED " + topic + " c 0 end\n", needs: "read"},
		"SUB_BATCH":    {command: "SUB_BATCH " + topic + " d plain\n", needs: "read", native: true},
		"RDY":          {command: "RDY 0\n", needs: "read", subscribed: true, silent: true},
		"CLS":          {command: "CLS\n", needs: "read", subscribed: true},
		"FIN":          {command: "FIN " + id + "\n", needs: "read", subscribed: true, fails: wire.FinFailed},
		"REQ":          {command: "REQ " + id + " 0\n", needs: "read", subscribed: true, fails: wire.ReqFailed},
		"TOUCH":        {command: "TOUCH " + id + "\n", needs: "read", subscribed: true, fails: wire.TouchFailed},
		"FIN_BATCH":    {command: cmd("FIN_BATCH", span(1, 1)), needs: "read", native: true, subscribed: true, fails: wire.FinFailed},
		"REJ":          {command: reject(1, message.Rejection{}), needs: "read", native: true, subscribed: true, fails: wire.ReqFailed},

		"INTERNAL_CREATE_TOPIC": {command: "INTERNAL_CREATE_TOPIC " + topic + " 0\n", needs: "configure"},
	}
}

// eachUse runs f for every verb, in every dialect that has it.
func eachUse(t *testing.T, topic string, route wire.RouteID, f func(t *testing.T, verb, dialect string, u use)) {
	for verb, u := range uses(topic, route) {
		for name, dialect := range map[string]string{"classic": asClassic, "partitioned": asPartitioned, "native": asNative} {
			if !u.native || dialect == asNative {
				t.Run(verb+"/"+name+"/"+topic, func(t *testing.T) { f(t, verb, dialect, u) })
			}
		}
	}
}

// served sends u, and checks that it is carried out.
func (c *raw) served(u use) {
	c.t.Helper()
	if u.subscribed {
		c.ok("SUB t c\n")
	}
	switch c.send(u.command); {
	case u.silent:
		must(c.t, c.CloseWrite())
		c.closed()
	case u.fails != "":
		c.refused(u.fails, "not in flight")
	default:
		c.frame(wire.FrameResponse)
	}
}

func TestEveryVerbForEveryKindOfClient(t *testing.T) {
	s := start(t, new(logbook).keep).remote(auth.Config{})
	sameSet(t, slices.Collect(maps.Keys(uses("t", 0))), nsqserver.Verbs())

	owner := s.addUser(shop, "owner", catalog.RoleNone, everything)
	monitor := s.addUser(shop, "monitor", catalog.RoleMonitor, everything)
	s.addUser("other", "neighbour", catalog.RoleNone, everything)
	only := map[string]string{
		"configure": s.addUser(shop, "maker", catalog.RoleNone, catalog.Permission{Configure: "^t$"}),
		"write":     s.addUser(shop, "writer", catalog.RoleNone, catalog.Permission{Write: "^t$"}),
		"read":      s.addUser(shop, "reader", catalog.RoleNone, catalog.Permission{Read: "^t$"}),
	}
	allBut := map[string]string{
		"configure": s.addUser(shop, "no-maker", catalog.RoleNone, catalog.Permission{Configure: "else", Write: ".*", Read: ".*"}),
		"write":     s.addUser(shop, "no-writer", catalog.RoleNone, catalog.Permission{Configure: ".*", Write: "else", Read: ".*"}),
		"read":      s.addUser(shop, "no-reader", catalog.RoleNone, catalog.Permission{Configure: ".*", Write: ".*", Read: "else"}),
	}
	s.createTopic("t", 1)
	s.createTopic(shop.Topic("t"), 1, func(c *catalog.CreateTopic) { c.Fsync = false })
	must(t, s.Broker().CreateChannel(t.Context(), shop.Topic("t"), "c"))
	route := s.dialAs(t, owner, asNative).route("t plain").ID

	state := func() string {
		return fmt.Sprint(s.Broker().Catalog().Revision(), s.topicNames(), s.stored("t"), s.stored(shop.Topic("t")))
	}
	before := state()
	refused := func(name string, topics []string, f func(t *testing.T, topic, dialect string, u use)) {
		t.Run(name, func(t *testing.T) {
			for _, topic := range topics {
				eachUse(t, topic, route, func(t *testing.T, _, dialect string, u use) { f(t, topic, dialect, u) })
			}
			equal(t, "what is stored", state(), before)
		})
	}
	one, both := []string{"t"}, []string{"t", "missing"}
	refused("anonymous remote", both, func(t *testing.T, _, dialect string, u use) {
		c := s.dial(t, dialect)
		if u.needs == "" {
			c.served(u)
			return
		}
		line, _, _ := strings.Cut(u.command, "\n")
		c.send(line, "\n") // the answer waits for no body
		c.dismissed(wire.AuthFirst, "is not loopback; log in with")
	})
	refused("wrong password", one, func(t *testing.T, _, dialect string, u use) {
		if dialect == asNative { // each costs a hash
			c := s.dial(t, dialect)
			c.send(cmd("AUTH", "shop/owner:wrong"), u.command)
			c.dismissed(wire.AuthFailed, "wrong user or password")
		}
	})
	refused("wrong vhost", one, func(t *testing.T, _, dialect string, u use) {
		c := s.dial(t, dialect)
		c.send(cmd("AUTH", "shop/neighbour:"+password), u.command)
		c.dismissed(wire.Unauthorized, "no permission in that vhost")
	})
	forbidden := func(c *raw, topic string, u use, cause string) {
		switch {
		case u.needs == "" && strings.HasPrefix(u.command, "AUTH"):
			c.send(u.command)
			c.dismissed(wire.Invalid, "AUTH comes once")
		case u.needs == "":
			c.served(u)
		case u.subscribed:
			c.send("SUB "+topic+" c\n", u.command)
			c.dismissed(wire.Unauthorized, cause)
		default:
			c.send(u.command)
			c.refused(wire.Unauthorized, cause)
		}
	}
	refused("lacking permission", both, func(t *testing.T, topic, dialect string, u use) {
		secret, ok := allBut[u.needs]
		if !ok {
			secret = only["read"]
		}
		forbidden(s.dialAs(t, secret, dialect), topic, u, u.needs+" pattern does not match")
	})
	refused("monitor", both, func(t *testing.T, topic, dialect string, u use) {
		forbidden(s.dialAs(t, monitor, dialect), topic, u, "monitor role changes nothing")
	})

	t.Run("allowed", func(t *testing.T) {
		published := 0
		eachUse(t, "t", route, func(t *testing.T, verb, dialect string, u use) {
			c := s.dial(t, dialect)
			if u.needs != "" {
				c.login(only[u.needs])
			}
			if c.served(u); strings.Contains(verb, "PUB") {
				published++
			}
		})
		equal(t, "messages in the vhost", s.stored(shop.Topic("t")), published)
		equal(t, "messages in the default vhost", s.stored("t"), 0)
		equal(t, "channels in the default vhost", len(s.Broker().Catalog().Topic("t").Channels), 0)
	})
}

func TestNamesStayInTheirVhost(t *testing.T) {
	s := start(t, new(logbook).keep)
	secret := s.addUser("a b/c", "u", catalog.RoleNone, everything)
	full := message.Vhost("a b/c").Topic("t")
	c := s.dialAs(t, secret, asNative, cmd("PUB t", "mine"))
	route := c.route("t plain")
	equal(t, "route", route.Topic, "t")
	c.send(cmd("PUB t 7", "x"))
	c.refused(wire.BadPartition, "topic t has")

	// Not even an administrator can name another vhost's topic, or use its route.
	for verb, u := range uses(full, route.ID) {
		if u.needs != "" && !u.subscribed {
			t.Run(verb, func(t *testing.T) {
				guest := s.dial(t, asNative)
				guest.send(u.command)
				guest.refused(wire.BadTopic, "letters")
			})
		}
	}
	guest := s.dial(t, asNative, cmd("PUB t", "theirs"))
	guest.send(pubBatch("t 0", route.ID, 0, 0, record("x")))
	guest.refused(wire.TopicNotExist, "out of date")
	equal(t, "stored", [2]int{s.stored("t"), s.stored(full)}, [2]int{1, 1})

	consumer := s.dialAs(t, secret, asNative, "SUB_BATCH t c plain\n")
	equal(t, "pushed route", consumer.pushed(wire.Route{}, func(wire.Route) bool { return true }).Topic, "t")
	consumer.send("RDY 5\n")
	equal(t, "records", string(consumer.run().Records), record("mine"))
}

func TestCreatingOnDemandNeedsTheRightAndIsAudited(t *testing.T) {
	var log logbook
	s := start(t, log.keep)
	secret := s.addUser(shop, "u", catalog.RoleNone, catalog.Permission{Configure: "^my", Write: ".*", Read: ".*"})
	for _, command := range []string{cmd("PUB t", "x"), "SUB t c\n", "ROUTE t plain\n", "SUB_BATCH t c plain\n"} {
		c := s.dialAs(t, secret, asNative)
		c.send(command)
		c.refused(wire.TopicNotExist, `: t; access refused: "u" may not create`)
	}
	equal(t, "topics", len(s.topicNames()), 0)

	c := s.dialAs(t, secret, asNative, cmd("PUB my1", "x"), cmd("PUB my1", "x"), "INTERNAL_CREATE_TOPIC my2 1\n", "INTERNAL_CREATE_TOPIC my2 1\n")
	c.route("my3 plain own-hash")
	c.ok("SUB my4 c\n")
	must(t, s.Broker().CreateChannel(t.Context(), shop.Topic("my1"), "c"))
	s.dialAs(t, secret, identify(`{"strand":1,"ext_filter":`+isEU+`}`), "SUB_BATCH my1 c ordered end\n")
	s.dialAs(t, secret, "SUB my4 c\n")

	var audited []string
	for line := range strings.Lines(log.String()) {
		if _, rest, ok := strings.Cut(line, "msg=audit action="); ok {
			words := strings.Fields(rest)
			equal(t, "who", words[1]+" "+words[3], "by=u vhost=shop")
			audited = append(audited, words[0]+" "+words[4])
		}
	}
	sameSet(t, audited, []string{
		"topic/create topic=my1", "topic/create topic=my2", "topic/create topic=my3", "topic/create topic=my4",
		"topic/own_hash topic=my3", "channel/filter topic=my1", "channel/order topic=my1", "channel/setoffset topic=my1",
	})
}

func TestNativeProducerGoesOnAfterAForbiddenTopic(t *testing.T) {
	s := start(t)
	s.createTopic("mine", 1)
	s.createTopic("readable", 1)
	c := s.dialAs(t, s.addUser("/", "u", catalog.RoleNone, catalog.Permission{Write: "mine", Read: "readable"}), asNative)
	c.send("ROUTE other plain\n", pubBatch("readable 0", c.route("readable plain").ID, 0, 0, record("x")))
	c.refused(wire.Unauthorized, `"other"`)
	c.refused(wire.Unauthorized, `"readable"`)
	c.ok(cmd("PUB mine", "x"))
}
