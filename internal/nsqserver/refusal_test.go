package nsqserver_test

import (
	"math"
	"strings"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/node"
	"example.com/strand/internal/wire"
)

func smallLimits(c *node.Config) { c.Broker.MaxMsgSize, c.Broker.MaxBodySize = 100, 1000 }

func TestErrorsThatCloseInEveryDialect(t *testing.T) {
	s := start(t, smallLimits)
	s.createTopic("t", 2)
	s.createTopic("fixed", 1, func(c *catalog.CreateTopic) { c.NoAutoChannels = true })
	const sub = "SUB t c\n"
	id, full := strings.Repeat("1", wire.IDBytes), strings.Repeat("x", 100)
	for name, tc := range map[string]struct {
		setup, send string
		code        wire.Code
		cause       string
	}{
		"unknown verb":         {"", "FROB\n", wire.Invalid, "FROB"},
		"lower case":           {"", "nop\n", wire.Invalid, "nop"},
		"empty line":           {"", "\n", wire.Invalid, "invalid command"},
		"binary noise":         {"", "\x00\xff\x1b\n", wire.Invalid, `\x00\xff\x1b`},
		"endless line":         {"", strings.Repeat("A", 20<<10), wire.Invalid, "16384"},
		"DPUB no delay":        {"", cmd("DPUB t", "x"), wire.Invalid, "delay"},
		"AUTH":                 {"", cmd("AUTH", "secret"), wire.AuthFailed, "wrong user or password"},
		"IDENTIFY not JSON":    {"", identify(`{`), wire.BadBody, "JSON"},
		"IDENTIFY wrong type":  {"", identify(`{"snappy":1}`), wire.BadBody, "snappy"},
		"IDENTIFY empty":       {"", identify(""), wire.BadBody, "0 bytes"},
		"IDENTIFY negative":    {"", "IDENTIFY\n" + i32(-1), wire.BadBody, "-1 bytes"},
		"IDENTIFY huge":        {"", "IDENTIFY\n" + i32(math.MaxInt32), wire.BadBody, "65536"},
		"IDENTIFY after SUB":   {sub, asClassic, wire.Invalid, "IDENTIFY"},
		"heartbeat short":      {"", identify(`{"heartbeat_interval":999}`), wire.BadBody, "heartbeat_interval"},
		"heartbeat long":       {"", identify(`{"heartbeat_interval":60001}`), wire.BadBody, "heartbeat_interval"},
		"timeout short":        {"", identify(`{"msg_timeout":999}`), wire.BadBody, "msg_timeout"},
		"timeout long":         {"", identify(`{"msg_timeout":900001}`), wire.BadBody, "msg_timeout"},
		"sample rate":          {"", identify(`{"sample_rate":100}`), wire.BadBody, "sample_rate"},
		"tag not a string":     {"", identify(`{"desired_tag":1}`), wire.BadBody, "desired_tag"},
		"tag too long":         {"", identify(`{"desired_tag":"x` + full + `"}`), wire.BadBody, "101 bytes"},
		"filter with no data":  {"", identify(`{"ext_filter":{"type":1,"filter_ext_key":"a"}}`) + sub, wire.BadFilter, "filter_data"},
		"filter bad regexp":    {"", identify(`{"ext_filter":{"type":2,"filter_ext_key":"a","filter_data":"("}}`), wire.BadFilter, "missing closing )"},
		"filter not an object": {"", identify(`{"ext_filter":"a"}`), wire.BadFilter, "string"},
		"both compressions":    {"", identify(`{"feature_negotiation":true,"snappy":true,"deflate":true}`), wire.IdentifyFailed, "both"},
		"PUB no topic":         {"", "PUB\n", wire.Invalid, "topic"},
		"PUB oversized":        {"", cmd("PUB t", full+"x"), wire.BadMessage, "101 bytes"},
		"PUB huge":             {"", "PUB t\n" + i32(math.MaxInt32), wire.BadMessage, "1 to 100"},
		"PUB partition word":   {"", cmd("PUB t one", "x"), wire.BadPartition, "one"},
		"PUB partition -2":     {"", cmd("PUB t -2", "x"), wire.BadPartition, "-2"},
		"MPUB negative":        {"", "MPUB t\n" + i32(-5), wire.BadBody, "-5 bytes"},
		"MPUB oversized":       {"", "MPUB t\n" + i32(1001), wire.BadBody, "1001 bytes"},
		"MPUB of none":         {"", cmd("MPUB t", multi()), wire.BadBody, "count of 0"},
		"MPUB huge count":      {"", cmd("MPUB t", i32(math.MaxInt32)), wire.BadBody, "count"},
		"MPUB empty message":   {"", cmd("MPUB t", multi("a", "")), wire.BadMessage, "message 1"},
		"MPUB big message":     {"", cmd("MPUB t", multi("a", full+"x")), wire.BadMessage, "101 bytes"},
		"MPUB understated":     {"", "MPUB t\n" + i32(9) + i32(10) + strings.Repeat(sized(full), 10), wire.BadBody, "more than 1000"},
		"SUB no channel":       {"", "SUB t\n", wire.Invalid, "channel"},
		"SUB bad topic":        {"", "SUB t/x c\n", wire.BadTopic, "t/x"},
		"SUB bad channel":      {"", "SUB t c#durable\n", wire.BadChannel, "c#durable"},
		"SUB no partition":     {"", "SUB t c 2\n", wire.BadPartition, "0 to 1"},
		"SUB no topic":         {"", "SUB missing c 0\n", wire.TopicNotExist, "missing"},
		"SUB unregistered":     {"", "SUB fixed c 0\n", wire.ChannelNotRegistered, "fixed"},
		"SUB twice":            {sub, sub, wire.Invalid, "already"},
		"SUB no heartbeats":    {identify(`{"heartbeat_interval":-1}`), sub, wire.Invalid, "heartbeats"},
		"SUB_ORDERED sampling": {identify(`{"sample_rate":5}`), "SUB_ORDERED t c 0\n", wire.Invalid, "sample"},
		"SUB with a start":     {"", "SUB t c 0 special:-1\n", wire.Invalid, "SUB_ADVANCED"},
		"start of no kind":     {"", "SUB_ADVANCED t c 0 soon:1\n", wire.BadOffset, "soon:1"},
		"start negative":       {"", "SUB_ADVANCED t c 0 virtual_queue:-4\n", wire.BadOffset, "-4"},
		"start and more":       {"", "SUB_ADVANCED t c 0 end now\n", wire.BadOffset, "end now"},
		"RDY before SUB":       {"", "RDY 1\n", wire.Invalid, "RDY"},
		"FIN before SUB":       {"", "FIN " + id + "\n", wire.Invalid, "FIN"},
		"REQ before SUB":       {"", "REQ " + id + " 0\n", wire.Invalid, "REQ"},
		"TOUCH before SUB":     {"", "TOUCH " + id + "\n", wire.Invalid, "TOUCH"},
		"CLS before SUB":       {"", "CLS\n", wire.Invalid, "CLS"},
		"RDY over the limit":   {sub, "RDY 2501\n", wire.Invalid, "2500"},
		"RDY negative":         {sub, "RDY -1\n", wire.Invalid, "-1"},
		"RDY word":             {sub, "RDY many\n", wire.Invalid, "many"},
		"FIN no id":            {sub, "FIN\n", wire.Invalid, "id"},
		"REQ no delay":         {sub, "REQ " + id + "\n", wire.Invalid, "delay"},
		"REQ bad delay":        {sub, "REQ " + id + " soon\n", wire.Invalid, "soon"},
		"create no partition":  {"", "INTERNAL_CREATE_TOPIC t\n", wire.Invalid, "partition"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, hello := range []string{asClassic, asPartitioned, asNative} {
				c := s.dial(t, hello)
				if tc.setup != "" {
					c.ok(tc.setup)
				}
				c.send(tc.send)
				c.refused(tc.code, tc.cause)
				c.closed()
			}
		})
	}
	equal(t, "messages stored", s.stored("t"), 0)
}

func TestPublishErrorsByDialect(t *testing.T) {
	s := start(t, smallLimits, func(c *node.Config) { c.Broker.AutoCreate = false })
	s.createTopic("t", 2)
	s.createTopic("probe", 1)
	s.createTopic("bare", 1, func(c *catalog.CreateTopic) { c.Extended = false })
	const closes, survives = true, false
	for name, tc := range map[string]struct {
		hello, send string
		code        wire.Code
		closes      bool
	}{
		"classic no topic":      {asClassic, cmd("PUB missing", "x"), wire.TopicNotExist, closes},
		"partitioned no topic":  {asPartitioned, cmd("PUB missing", "x"), wire.TopicNotExist, survives},
		"dialect by argument":   {asClassic, cmd("MPUB missing 0", multi("a", "b")), wire.TopicNotExist, survives},
		"classic bad name":      {asClassic, cmd("PUB ../t", "x"), wire.BadTopic, closes},
		"classic long name":     {asClassic, cmd("PUB "+strings.Repeat("n", 65), "x"), wire.BadTopic, closes},
		"partitioned bad name":  {asPartitioned, cmd("PUB t!", "x"), wire.BadTopic, closes},
		"native bad name":       {asNative, cmd("PUB t!", "x"), wire.BadTopic, survives},
		"classic empty":         {asClassic, cmd("PUB t", ""), wire.BadMessage, closes},
		"classic negative":      {asClassic, "PUB t\n" + i32(math.MinInt32), wire.BadMessage, closes},
		"partitioned empty":     {asPartitioned, cmd("PUB t", ""), wire.BadBody, closes},
		"no such partition":     {asPartitioned, cmd("PUB t 2", "x"), wire.BadPartition, closes},
		"short trace":           {asPartitioned, cmd("PUB_TRACE t 0", "1234567"), wire.BadBody, survives},
		"trace alone":           {asPartitioned, cmd("PUB_TRACE t 0", u64(1)), wire.BadMessage, survives},
		"headers overrun":       {asPartitioned, cmd("PUB_EXT t 0", "\x00\x09{}x"), wire.BadBody, survives},
		"big body with headers": {asPartitioned, cmd("PUB_EXT t 0", ext(`{}`, strings.Repeat("x", 101))), wire.BadMessage, survives},
		"headers not an object": {asClassic, cmd("PUB_EXT t", ext(`[1]`, "x")), wire.InvalidJSONHeader, survives},
		"key not a string":      {asPartitioned, cmd("PUB_EXT t 0", ext(`{"##key":1}`, "x")), wire.InvalidJSONHeader, survives},
		"one bad among good":    {asPartitioned, cmd("MPUB_EXT t 0", multi(ext(`{}`, "a"), ext(`{`, "b"), ext("", "c"))), wire.InvalidJSONHeader, survives},
		"bad trace id":          {asPartitioned, cmd("PUB_EXT t 0", ext(`{"##trace_id":7}`, "x")), wire.InvalidTraceID, survives},
		"topic not extended":    {asPartitioned, cmd("PUB_EXT bare 0", ext(`{}`, "x")), wire.ExtNotSupported, survives},
		"unknown reserved name": {asPartitioned, cmd("PUB_EXT t 0", ext(`{"##delya":1}`, "x")), wire.InvalidJSONHeader, survives},
		"key too long":          {asPartitioned, cmd("PUB_EXT t 0", ext(`{"##key":"`+strings.Repeat("k", 1025)+`"}`, "x")), wire.BadMessage, survives},
		"pynsq bad delay":       {identify(`{"user_agent":"pynsq/0.9.1"}`), cmd("DPUB t -1", "x"), wire.Invalid, closes},
		"REJ unnegotiated":      {asPartitioned, "REJ\n", wire.Invalid, closes},
		"create over smaller":   {asPartitioned, "INTERNAL_CREATE_TOPIC t 5\n", wire.CreateTopicFailed, survives},
		"batch unnegotiated":    {asPartitioned, "ROUTE t plain\n", wire.Invalid, closes},
	} {
		t.Run(name, func(t *testing.T) {
			c := s.dial(t, tc.hello)
			c.send(tc.send)
			if c.refused(tc.code, ""); tc.closes {
				c.closed()
			} else {
				c.quiet()
			}
		})
	}
	equal(t, "messages stored", s.stored("t")+s.stored("bare"), 0)
}

func TestBadMagic(t *testing.T) {
	c := start(t).connect(t)
	c.send("GET / HTTP/1.1\r\n\r\n")
	c.refused(wire.BadProtocol, "GET ")
	c.closed()
}

func TestTruncatedCommandsStoreNothing(t *testing.T) {
	s := start(t)
	whole := 0
	for _, command := range []string{cmd("PUB t", "body"), cmd("MPUB t", multi("a", "bc")), asClassic} {
		for cut := 1; cut < len(command); cut++ {
			c := s.dial(t)
			c.send(cmd("PUB t", "whole"), command[:cut])
			must(t, c.CloseWrite())
			c.response(wire.OK)
			c.refused(wire.Invalid, "middle of a command")
			c.closed()
			whole++
		}
	}
	equal(t, "messages stored", s.stored("t"), whole)
}

// A client writes its whole command before it looks for the answer.
func TestOversizedBodyIsRefusedReadably(t *testing.T) {
	c := start(t).dial(t)
	c.send(cmd("PUB t", strings.Repeat("x", 8<<20)))
	c.refused(wire.BadMessage, "1048576")
	c.closed()
}
