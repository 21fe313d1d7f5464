package nsqserver

import "example.com/strand/internal/wire"

// verb is a command. Unless it is open, only a client that has logged in may send it. One that
// names a topic also checks its right to that; the rest act on a subscription, which has.
type verb struct {
	serve func(c *conn, args [][]byte) error
	open  bool
	from  dialect
}

var verbs = map[string]verb{
	"IDENTIFY": {serve: bare((*conn).identify), open: true},
	"AUTH":     {serve: (*conn).authenticate, open: true},
	"NOP":      {serve: func(*conn, [][]byte) error { return nil }, open: true},

	"PUB":        publishing(form{verb: "PUB"}),
	"MPUB":       publishing(form{verb: "MPUB", multi: true}),
	"PUB_TRACE":  publishing(form{verb: "PUB_TRACE", trace: true}),
	"MPUB_TRACE": publishing(form{verb: "MPUB_TRACE", trace: true, multi: true}),
	"PUB_EXT":    publishing(form{verb: "PUB_EXT", headers: true}),
	"MPUB_EXT":   publishing(form{verb: "MPUB_EXT", headers: true, multi: true}),
	"DPUB":       {serve: (*conn).publishDelayed},

	verbSub:         named(verbSub, (*conn).subscribeStock),
	verbSubOrdered:  named(verbSubOrdered, (*conn).subscribeStock),
	verbSubAdvanced: named(verbSubAdvanced, (*conn).subscribeStock),
	verbFin:         named(verbFin, (*conn).hexAnswer),
	verbReq:         named(verbReq, (*conn).hexAnswer),
	verbTouch:       named(verbTouch, (*conn).hexAnswer),
	"RDY":           {serve: (*conn).ready},
	"CLS":           {serve: bare((*conn).startClose)},

	"INTERNAL_CREATE_TOPIC": {serve: (*conn).createTopic},

	wire.CmdRoute:    {serve: (*conn).route, from: native},
	wire.CmdPubBatch: {serve: (*conn).publishBatch, from: native},
	wire.CmdSubBatch: {serve: (*conn).subscribeBatch, from: native},
	wire.CmdFinBatch: {serve: bare((*conn).finishBatch), from: native},
	wire.CmdReject:   {serve: bare((*conn).reject), from: native},
}

func bare(serve func(*conn) error) func(*conn, [][]byte) error {
	return func(c *conn, _ [][]byte) error { return serve(c) }
}

func publishing(f form) verb {
	return verb{serve: func(c *conn, args [][]byte) error { return c.publish(f, args) }}
}

func named(name string, serve func(*conn, string, [][]byte) error) verb {
	return verb{serve: func(c *conn, args [][]byte) error { return serve(c, name, args) }}
}

func (c *conn) command() error {
	if c.sub != nil && !c.hexIDs {
		if handled, err := c.binaryAnswer(); handled || err != nil {
			return err
		}
	}
	words, err := c.readWords()
	if err != nil {
		return err
	}
	if string(words[0]) != verbFin {
		c.passFins()
	}
	v, known := verbs[string(words[0])]
	if !known || c.dialect < v.from {
		return wire.Errorf(wire.Invalid, "invalid command %.40q", words[0])
	}
	if !v.open && !c.settled() {
		if err := c.settle(); err != nil {
			return err
		}
	}
	return v.serve(c, words[1:])
}
