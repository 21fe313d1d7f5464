package httpapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"example.com/strand/internal/quota"
)

// bodyLimit is the most that a route reads, and how to say so.
type bodyLimit struct {
	bytes      int
	code, flag string
}

func (l bodyLimit) exceeded(what string) error {
	return &failure{http.StatusRequestEntityTooLarge, l.code, fmt.Sprintf("%s is over the %d bytes that %s allows", what, l.bytes, l.flag)}
}

// body applies the route's rule again, as the caller can take its time and lose its rights meanwhile.
func (r *request) body(limit bodyLimit) ([]byte, error) {
	if r.ContentLength > int64(limit.bytes) {
		return nil, limit.exceeded("the body")
	}
	body, err := r.receive(limit.bytes)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, &failure{http.StatusBadRequest, "BAD_BODY", "the body was cut short"}
	case err != nil && !errors.Is(err, io.EOF):
		return nil, &failure{http.StatusBadRequest, "BAD_BODY", "cannot read the body: " + err.Error()}
	case len(body) > limit.bytes:
		return nil, limit.exceeded("the body")
	}
	if err := r.rule.check(r); err != nil {
		return nil, err
	}
	return body, nil
}

// receive reads the body, or one byte more than limit. Its memory is the node's
// to share out, and is held until the request has been answered.
func (r *request) receive(limit int) ([]byte, error) {
	size := int(r.ContentLength)
	if size < 0 {
		size = limit + 1
	}
	c := clientOf(r.Request)
	if c == nil {
		return quota.Append(nil, r.Body, size)
	}
	defer c.receiving.Hold(0)
	body, err := quota.Append(nil, r.Body, min(size, quota.SmallBytes))
	if err == nil && len(body) < size {
		if err := c.receiving.Take(size); err != nil {
			return nil, err
		}
		c.receiving.StartClock()
		body, err = quota.Append(body, r.Body, size-len(body))
		c.receiving.StopClock()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	c.headers.StopClock()
	// Otherwise a client could hang up, be let off the wait for the disk, and send more.
	r.Request = r.WithContext(c.ctx)
	return body, c.unconfirmed.Take(cap(body) + len(body)) // a publish copies it
}
