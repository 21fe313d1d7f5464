package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"example.com/strand/internal/message"
)

// endpoint answers one route.
type endpoint func(*request) (reply, error)

func (e endpoint) call(req *http.Request) (reply, error) {
	query, err := url.ParseQuery(req.URL.RawQuery)
	if err != nil {
		return nil, &failure{http.StatusBadRequest, "INVALID_REQUEST", "cannot parse the query: " + err.Error()}
	}
	return e(&request{Request: req, query: query})
}

// action is an endpoint that answers with an empty 200.
func action(do func(*request) error) endpoint {
	return func(r *request) (reply, error) { return text(""), do(r) }
}

// request reads parameters. The first bad one is kept in err, which an
// endpoint checks before it acts.
type request struct {
	*http.Request
	query url.Values
	err   error
}

func (r *request) has(name string) bool { return r.query.Has(name) }

func (r *request) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// refuse notes a bad parameter. want completes "name must be".
func (r *request) refuse(name, want string) {
	r.fail(&failure{
		http.StatusBadRequest, "INVALID_ARG_" + strings.ToUpper(name),
		fmt.Sprintf("%s must be %s, not %.80q", name, want, r.query.Get(name)),
	})
}

func (r *request) required(name string) string {
	if !r.has(name) {
		r.fail(&failure{http.StatusBadRequest, "MISSING_ARG_" + strings.ToUpper(name), "the query needs the parameter " + name})
	}
	return r.query.Get(name)
}

// name reads the name of a topic or channel.
func (r *request) name(param string) string {
	name := r.required(param)
	if err := message.CheckName(name); err != nil {
		r.fail(&failure{http.StatusBadRequest, "INVALID_ARG_" + strings.ToUpper(param), param + " " + err.Error()})
	}
	return name
}

func (r *request) boolean(name string, absent bool) bool {
	if !r.has(name) {
		return absent
	}
	value, err := strconv.ParseBool(r.query.Get(name))
	if err != nil {
		r.refuse(name, "true or false")
	}
	return value
}

func (r *request) integer(name string, absent, least, most int) int {
	if !r.has(name) {
		return absent
	}
	value, err := strconv.Atoi(r.query.Get(name))
	if err != nil || value < least || value > most {
		r.refuse(name, fmt.Sprintf("a whole number from %d to %d", least, most))
		return absent
	}
	return value
}

// count reads a number above zero, or zero if there is none.
func (r *request) count(name string) int {
	value, err := strconv.Atoi(r.query.Get(name))
	if r.has(name) && (err != nil || value < 1) {
		r.refuse(name, "a whole number above 0")
	}
	return value
}

// partition reads one of count partitions, or message.AnyPartition if none is named.
func (r *request) partition(count int) message.Partition {
	return message.Partition(r.integer("partition", int(message.AnyPartition), 0, count-1))
}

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
