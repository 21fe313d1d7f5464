package broker

import (
	"cmp"
	"fmt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// contents is what the records of a batch have, beside bodies.
type contents struct{ keys, headers, delays, traceIDs bool }

// inspect counts a batch's records, and has check look at each that could fail it.
func (c *Config) inspect(batch *message.Batch, check func(message.Record) error) (has contents, err error) {
	if len(batch.Records) == 0 {
		return has, ErrEmpty
	}
	var r message.Record
	batch.Count = 0
	for rest := batch.Records; len(rest) > 0; batch.Count++ {
		size, err := r.Decode(rest)
		if err != nil {
			return has, cmp.Or(checkRange(r.Terms), err)
		}
		plain := len(r.Headers) == 0 && r.Terms == message.Terms{} && len(r.Body) > 0 && len(r.Body) <= c.MaxMsgSize && len(r.Key) <= message.MaxKeyBytes
		if !plain {
			if err := check(r); err != nil {
				return has, err
			}
		}
		has = contents{has.keys || len(r.Key) > 0, has.headers || len(r.Headers) > 0, has.delays || r.Delay > 0, has.traceIDs || r.TraceID != 0}
		rest = rest[size:]
	}
	return has, nil
}

// checkRange names the cause when terms are what made a record unreadable.
func checkRange(terms message.Terms) error {
	if min(terms.Delay, terms.TTL) < 0 || max(terms.Delay, terms.TTL) > message.MaxTTL {
		return fmt.Errorf("%w: a delay (%v) and a TTL (%v) must be from 0 to ten years", ErrDelay, terms.Delay, terms.TTL)
	}
	return nil
}

// trust is the check of a record that was stored before, whatever the limits are now.
func trust(message.Record) error { return nil }

// checkSize is the check of a record that another node took from a client.
func (c *Config) checkSize(r message.Record) error {
	switch {
	case len(r.Body) == 0:
		return ErrEmpty
	case len(r.Body) > c.MaxMsgSize:
		return fmt.Errorf("%w: %d bytes, and --max-msg-size is %d", ErrTooBig, len(r.Body), c.MaxMsgSize)
	case len(r.Key) > message.MaxKeyBytes:
		return fmt.Errorf("%w: its key has %d bytes, and the limit is %d", ErrTooBig, len(r.Key), message.MaxKeyBytes)
	}
	return nil
}

// checkBuilt is the check of a record that a door built.
func (c *Config) checkBuilt(r message.Record) error {
	switch {
	case r.Delay > c.MaxReqTimeout:
		return fmt.Errorf("%w: a delay of %v is over --max-req-timeout, which is %v", ErrDelay, r.Delay, c.MaxReqTimeout)
	case r.Channel != 0:
		return fmt.Errorf("%w: a publisher cannot choose a message's channel", message.ErrMalformed)
	}
	return c.checkSize(r)
}

// checkEncoded is the check of a record that a client encoded. It is stored as it
// is, so a term that only its headers name would go unheeded.
func (c *Config) checkEncoded(r message.Record) error {
	if len(r.Headers) > 0 {
		var named message.Record
		if err := named.SetHeaders(r.Headers); err != nil {
			return err
		}
		if named.Delay > 0 && r.Delay == 0 || named.TTL > 0 && r.TTL == 0 {
			return fmt.Errorf("%w: the headers have a %s or %s that the record lacks", ErrDelay, message.HeaderDelay, message.HeaderTTL)
		}
	}
	return c.checkBuilt(r)
}

func (has contents) suits(spec *catalog.Topic) error {
	switch {
	case has.headers && !spec.Extended:
		return fmt.Errorf("%s: %w", spec.Name, ErrNotExtended)
	case has.delays && spec.Ordered:
		return fmt.Errorf("%w: topic %s is ordered, so a delayed message would hold back or be overtaken by later ones", ErrDelay, spec.Name)
	}
	return nil
}
