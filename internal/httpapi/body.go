package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// bodyLimit is the most that a route reads, and how to say so.
type bodyLimit struct {
	bytes      int
	code, flag string
}

func (l bodyLimit) exceeded(what string) error {
	return &failure{http.StatusRequestEntityTooLarge, l.code, fmt.Sprintf("%s is over the %d bytes that %s allows", what, l.bytes, l.flag)}
}

func (r *request) body(limit bodyLimit) ([]byte, error) {
	if r.ContentLength > int64(limit.bytes) {
		return nil, limit.exceeded("the body")
	}
	// Beyond this, memory is spent as bytes arrive and not as they are promised.
	const upFront = 64 << 10
	var body bytes.Buffer
	body.Grow(int(min(max(r.ContentLength, 0), upFront)) + bytes.MinRead)
	_, err := body.ReadFrom(io.LimitReader(r.Body, int64(limit.bytes)+1))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, &failure{http.StatusBadRequest, "BAD_BODY", "the body was cut short"}
	case err != nil:
		return nil, &failure{http.StatusBadRequest, "BAD_BODY", "cannot read the body: " + err.Error()}
	case body.Len() > limit.bytes:
		return nil, limit.exceeded("the body")
	}
	return body.Bytes(), nil
}
