package nsqserver

import (
	"cmp"
	"encoding/json"
	"time"

	"example.com/strand/internal/filter"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

const maxIdentifyBytes = 64 << 10

// session is what IDENTIFY settled.
type session struct {
	heartbeat  time.Duration // zero if off
	msgTimeout time.Duration // zero for the default
	headers    bool          // the client wants them delivered
	filter     *filter.Filter
}

func (c *conn) identify() error {
	if c.sub != nil || c.client.Snappy || c.client.Deflate {
		return wire.Errorf(wire.Invalid, "cannot IDENTIFY in the current state")
	}
	body, err := c.borrowBody("IDENTIFY", maxIdentifyBytes)
	if err != nil {
		return err
	}
	var id wire.Identify
	if err := json.Unmarshal(body, &id); err != nil {
		return wire.Errorf(wire.BadBody, "IDENTIFY is not the JSON expected: %v", err)
	}
	if err := cmp.Or(c.checkWayIn(&id), c.checkIdentify(&id)); err != nil {
		return err
	}
	if err := c.noteSelection(&id); err != nil {
		return err
	}

	if id.Strand > 0 {
		c.dialect = native
	} else if id.ExtendSupport != nil || id.DesiredTag != nil || id.ExtFilter != nil || id.Multiplexing != nil {
		c.sawPartitioned()
	}
	c.client.ID, c.client.Hostname = cmp.Or(id.ClientID, id.ShortID), cmp.Or(id.Hostname, id.LongID)
	c.client.UserAgent, c.client.SampleRate = id.UserAgent, id.SampleRate
	c.session.headers, c.session.msgTimeout = string(id.ExtendSupport) == "true", time.Duration(id.MsgTimeout)*time.Millisecond
	heartbeat := max(cmp.Or(time.Duration(id.HeartbeatInterval)*time.Millisecond, c.session.heartbeat), 0)
	c.replies.beatEvery(0) // none may fall inside the handshake
	defer c.setHeartbeat(heartbeat)

	if !id.FeatureNegotiation {
		c.replies.add(reply{data: wire.OK})
		return nil
	}
	features := c.features(&id)
	c.affordCompression(features)
	if features.Snappy && features.Deflate {
		return wire.Errorf(wire.IdentifyFailed, "cannot enable both deflate and snappy")
	}
	if features.TLSv1 && (c.tls != nil || c.settled()) {
		return wire.Errorf(wire.Invalid, "TLS starts once, and before AUTH or any publish")
	}
	if err = c.replyJSON(features); err == nil && features.TLSv1 {
		err = c.startTLS()
	}
	if err == nil && (features.Snappy || features.Deflate) {
		err = c.startCompression(features)
	}
	return err
}

func (c *conn) sawPartitioned() { c.dialect = max(c.dialect, partitioned) }

func (c *conn) replyJSON(v any) error {
	data, err := json.Marshal(v)
	if err == nil {
		c.replies.add(reply{data: string(data)})
	}
	return err
}

func (c *conn) checkIdentify(id *wire.Identify) error {
	const leastMillis = 1000
	if most := c.config.MaxHeartbeatInterval.Milliseconds(); id.HeartbeatInterval != 0 && id.HeartbeatInterval != -1 &&
		(id.HeartbeatInterval < leastMillis || id.HeartbeatInterval > most) {
		return wire.Errorf(wire.BadBody, "IDENTIFY heartbeat_interval %d is outside %d to %d, and not -1", id.HeartbeatInterval, leastMillis, most)
	}
	if most := c.limits.MaxMsgTimeout.Milliseconds(); id.MsgTimeout != 0 && (id.MsgTimeout < leastMillis || id.MsgTimeout > most) {
		return wire.Errorf(wire.BadBody, "IDENTIFY msg_timeout %d is outside %d to %d", id.MsgTimeout, leastMillis, most)
	}
	if id.SampleRate < 0 || id.SampleRate > 99 {
		return wire.Errorf(wire.BadBody, "IDENTIFY sample_rate %d is outside 0 to 99", id.SampleRate)
	}
	return nil
}

// noteSelection reads which messages the client wants. A fault closes the
// connection, as a SUB sent behind it would bring messages that it asked not to get.
func (c *conn) noteSelection(id *wire.Identify) (err error) {
	var tag string
	if id.DesiredTag != nil && json.Unmarshal(id.DesiredTag, &tag) != nil {
		return wire.Errorf(wire.BadBody, "IDENTIFY desired_tag must be a string")
	}
	if err := message.CheckTag(tag); err != nil {
		return wire.Errorf(wire.BadBody, "IDENTIFY desired_tag: %v", err)
	}
	c.client.Tag = tag
	if c.session.filter, err = filter.Parse(id.ExtFilter); err != nil {
		return wire.Errorf(wire.BadFilter, "IDENTIFY ext_filter: %v", err)
	}
	return nil
}

func (c *conn) features(id *wire.Identify) *wire.Features {
	// Sockets are flushed when there is nothing more to send, so the buffer hints are only echoed.
	hint := func(asked, usual, least, most int64) int64 {
		if asked == -1 {
			return 0
		}
		return min(max(cmp.Or(asked, usual), least), most)
	}
	f := &wire.Features{
		MaxRdyCount: c.limits.MaxRdyCount, Version: c.config.Version, SampleRate: id.SampleRate, DesiredTag: c.client.Tag,
		MaxMsgTimeout: c.limits.MaxMsgTimeout.Milliseconds(), MsgTimeout: cmp.Or(id.MsgTimeout, c.limits.MsgTimeout.Milliseconds()),
		TLSv1: id.TLSv1 && c.config.TLS != nil, AuthRequired: c.who == nil,
		Snappy: id.Snappy && c.config.Snappy, Deflate: id.Deflate && c.config.Deflate,
		DeflateLevel: min(cmp.Or(max(id.DeflateLevel, 0), 6), c.config.MaxDeflateLevel), MaxDeflateLevel: c.config.MaxDeflateLevel,
		OutputBufferSize: hint(id.OutputBufferSize, 16384, 64, 65536), OutputBufferTimeout: hint(id.OutputBufferTimeout, 250, 1, 30000),
	}
	if c.dialect == native {
		f.Strand, f.MaxMsgSize, f.MaxBodySize = wire.Version, c.limits.MaxMsgSize, c.limits.MaxBodySize
		f.MaxReqTimeout = c.limits.MaxReqTimeout.Milliseconds()
	}
	return f
}
