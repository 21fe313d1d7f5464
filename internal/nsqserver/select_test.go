package nsqserver_test

import (
	"encoding/json"
	"strings"
	"testing"

	youzan "github.com/youzan/go-nsq"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/wire"
)

func desire(tag string) func(*youzan.Config) { return func(c *youzan.Config) { c.DesiredTag = tag } }

func TestYouzanTags(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	p := s.youzanProducer()
	stopBlue, blue := s.youzanConsumer("c", desire("blue"))
	s.awaitReady("t", 1)
	publishExt(t, p, "red", &youzan.MsgExt{DispatchTag: "red"})
	must(t, p.Publish("t", []byte("plain")))
	publishExt(t, p, "blue", &youzan.MsgExt{DispatchTag: "blue"})
	sameSet(t, youzanBodies(t, blue, 1), []string{"blue"}) // past two that nobody can take

	_, red := s.youzanConsumer("c", desire("red"))
	sameSet(t, youzanBodies(t, red, 1), []string{"red"})
	_, untagged := s.youzanConsumer("c")
	sameSet(t, youzanBodies(t, untagged, 1), []string{"plain"})
	publishExt(t, p, "blue again", &youzan.MsgExt{DispatchTag: "blue"})
	sameSet(t, youzanBodies(t, blue, 1), []string{"blue again"})

	s.awaitDrained("t")
	stopBlue()
	publishExt(t, p, "orphan", &youzan.MsgExt{DispatchTag: "blue"})
	sameSet(t, youzanBodies(t, untagged, 1), []string{"orphan"})
}

func TestIdentifyEchoesTheTag(t *testing.T) {
	c := start(t).dial(t)
	c.send(identify(`{"feature_negotiation":true,"desired_tag":"blue"}`))
	if got := string(c.frame(wire.FrameResponse)); !strings.HasSuffix(got, `,"desired_tag":"blue"}`) {
		t.Fatalf("got %s", got)
	}
}

const (
	isEU   = `{"type":1,"filter_ext_key":"region","filter_data":"eu"}`
	isUS   = `{"type":1,"filter_ext_key":"region","filter_data":"us"}`
	euGold = `"filter_data_list":[{"filter_ext_key":"region","filter_data":"eu"},{"filter_ext_key":"user.tier","filter_data":"gold"}]}`
)

func filtering(filter string) string { return identify(`{"ext_filter":` + filter + `}`) }

// publishRegions publishes a to e, of which a has no headers.
func (s *server) publishRegions(t *testing.T) (count int) {
	p := s.youzanProducer()
	must(t, p.Publish("t", []byte("a")))
	for i, headers := range []string{`{"region":"us","user":{"tier":"gold"}}`, `{"region":"eu-west"}`, `{"region":"eu"}`, `{"region":"eu","user":{"tier":"gold"}}`} {
		var ext youzan.MsgExt
		must(t, json.Unmarshal([]byte(headers), &ext.Custom))
		publishExt(t, p, "bcde"[i:i+1], &ext)
	}
	return 5
}

// Youzan's Go client cannot send a filter, so these consumers speak as its Java client does.
func TestFilters(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	cases := map[string]struct{ filter, want string }{
		"none":    {`{"type":1,"filter_ext_key":null,"filter_data":null}`, "abcde"},
		"equal":   {isEU, "de"},
		"inverse": {`{"inverse":true,` + isEU[1:], "abc"},
		"regexp":  {`{"type":2,"filter_ext_key":"region","filter_data":"^(us|eu)$"}`, "bde"},
		"glob":    {`{"type":3,"filter_ext_key":"region","filter_data":"eu*"}`, "cde"},
		"any":     {`{"type":4,"filter_ext_key":"any",` + euGold, "bde"},
		"all":     {`{"type":4,"filter_ext_key":"all",` + euGold, "e"},
	}
	consumers := map[string]*raw{}
	for name, tc := range cases {
		consumers[name] = s.dial(t, filtering(tc.filter), "SUB t "+name+" 0\n")
		consumers[name].send("RDY 10\n")
	}
	published := s.publishRegions(t)
	for name, tc := range cases {
		for _, body := range tc.want {
			consumers[name].send(consumers[name].expect(string(body), 1).fin())
		}
	}
	s.awaitDrained("t")
	for name, tc := range cases {
		equal(t, "skipped by "+name, int(s.channelStats("t", name).Filtered), published-len(tc.want))
	}
}

func TestAChannelInUseKeepsItsFilter(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	first := s.dial(t, filtering(isEU), "SUB t c 0\n")
	second := s.dial(t, filtering(`{"filter_data":"eu", "inverse":false, "filter_ext_key":"region", "type":1}`), "SUB t c 0\n")
	strangers := []*raw{s.dial(t, filtering(isUS)), s.dial(t, asClassic)}
	for _, c := range strangers {
		c.send("SUB t c\n")
	}
	s.awaitYouzanRefusal(wire.FilterMismatch, func(*youzan.Consumer) {})
	for _, c := range strangers {
		c.refused(wire.FilterMismatch, `"eu"`)
		c.closed()
	}

	s.publishRegions(t)
	first.send("RDY 10\n")
	first.send(first.expect("d", 1).fin())
	first.send(first.expect("e", 1).fin())
	s.awaitDrained("t")
	_, _ = first.Close(), second.Close()
	eventually(t, "the channel is unused", func() bool { return s.channelStats("t", "c").Consumers == 0 })

	next := s.dial(t, filtering(isUS), "SUB t c 0\n")
	next.send("RDY 10\n")
	s.publishRegions(t)
	next.expect("b", 1)
}

func TestYouzanTakesAnOperatorsFilter(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1)
	s.post("/channel/create?topic=t&channel=c", "")
	s.post("/channel/filter?topic=t&channel=c", isEU)
	s.publishRegions(t)
	_, messages := s.youzanConsumer("c")
	sameSet(t, youzanBodies(t, messages, 2), []string{"d", "e"})
	s.awaitDrained("t")
	equal(t, "further messages", len(messages), 0)
}

func TestSelectingNeedsAnExtendedTopic(t *testing.T) {
	s := start(t)
	s.createTopic("t", 1, func(c *catalog.CreateTopic) { c.Extended = false })
	for _, hello := range []string{filtering(isEU), identify(`{"desired_tag":"blue"}`)} {
		c := s.dial(t, hello)
		c.send("SUB t c 0\n")
		c.refused(wire.ExtNotSupported, "extend=false")
	}
	s.post("/topic/meta/update?topic=t&extend=true", "")
	s.dial(t, filtering(isEU), cmd("PUB_EXT t 0", ext(`{}`, "x")), "SUB t c 0\n")
}
