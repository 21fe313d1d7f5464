package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/auth"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/filter"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/wire"
)

// reply is an answer that is ready to send. A failed write means that the
// client has gone, so there is nobody to tell.
type reply interface {
	write(http.ResponseWriter, *http.Request)
}

type text string

const replyOK text = "OK"

func (t text) write(w http.ResponseWriter, _ *http.Request) {
	writeHeader(w, http.StatusOK, "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, string(t))
}

func writeHeader(w http.ResponseWriter, status int, contentType string) {
	h := w.Header()
	h.Set("Content-Type", contentType)
	forbidSniffing(w)
	// Without this, the Go clients look for a wrapper and silently find nothing.
	h.Set("X-NSQ-Content-Type", "nsq; version=1.0")
	w.WriteHeader(status)
}

func forbidSniffing(w http.ResponseWriter) { w.Header().Set("X-Content-Type-Options", "nosniff") }

// delegate is an answer that another package's handler writes.
type delegate http.HandlerFunc

func (d delegate) write(w http.ResponseWriter, r *http.Request) { d(w, r) }

// object is an encoded JSON object with at least one key.
type object []byte

func objectOf[T any](value T) (reply, error) {
	data, err := json.Marshal(value)
	return object(data), err
}

func (o object) write(w http.ResponseWriter, r *http.Request) { o.send(w, r, http.StatusOK, "OK", o) }

// send adds the wrapper's keys for a client that did not ask for version 1.0:
// one dialect then expects plain keys and the other a wrapper, so it gets both.
func (o object) send(w http.ResponseWriter, r *http.Request, status int, code string, data []byte) {
	writeHeader(w, status, "application/json; charset=utf-8")
	if slices.ContainsFunc(r.Header.Values("Accept"), asksForV1) {
		_, _ = w.Write(o)
		return
	}
	// In parts, as formatting would copy a large answer twice.
	_, _ = w.Write(o[:len(o)-1])
	_, _ = fmt.Fprintf(w, `,"status_code":%d,"status_txt":%q,"data":`, status, code)
	_, _ = w.Write(data)
	_, _ = io.WriteString(w, "}")
}

func asksForV1(accept string) bool {
	return strings.Contains(strings.ReplaceAll(accept, " ", ""), "application/vnd.nsq;version=1.0")
}

// failure is an error as the client sees it.
type failure struct {
	status       int
	code, detail string
}

func (f *failure) Error() string { return f.code + ": " + f.detail }

const (
	codeInternal    = "INTERNAL_ERROR"
	codeRateLimited = "RATE_LIMITED"
)

func (f *failure) write(w http.ResponseWriter, r *http.Request) {
	switch {
	case f.status == http.StatusUnauthorized:
		w.Header()["Www-Authenticate"] = []string{`Basic realm="Strand", charset="UTF-8"`, `Bearer realm="Strand"`}
	case f.code == codeRateLimited:
		w.Header().Set("Retry-After", "5")
	}
	data, _ := json.Marshal(struct { // strings always encode
		Message string `json:"message"`
		Detail  string `json:"detail"`
	}{f.code, f.detail})
	object(data).send(w, r, f.status, f.code, []byte("null"))
}

var translations = []struct {
	err    error
	status int
	code   string
}{
	{auth.ErrNoCredentials, http.StatusUnauthorized, "UNAUTHORIZED"},
	{auth.ErrBadLogin, http.StatusUnauthorized, "UNAUTHORIZED"},
	{auth.ErrForbidden, http.StatusForbidden, "FORBIDDEN"},
	{auth.ErrRateLimited, http.StatusTooManyRequests, codeRateLimited},
	{auth.ErrUnavailable, http.StatusServiceUnavailable, "AUTH_UNAVAILABLE"},
	{admin.ErrUnconfirmed, http.StatusServiceUnavailable, "UNCONFIRMED"},
	{catalog.ErrVhostNotFound, http.StatusNotFound, "VHOST_NOT_FOUND"},
	{catalog.ErrUserNotFound, http.StatusNotFound, "USER_NOT_FOUND"},
	{catalog.ErrVhostExists, http.StatusConflict, "VHOST_EXISTS"},
	{catalog.ErrVhostInUse, http.StatusConflict, "VHOST_IN_USE"},
	{catalog.ErrUserExists, http.StatusConflict, "USER_EXISTS"},
	{catalog.ErrLimit, http.StatusConflict, "LIMIT_REACHED"},
	{broker.ErrUnavailable, http.StatusServiceUnavailable, string(wire.NotWritable)},
	{broker.ErrNotWritable, http.StatusServiceUnavailable, string(wire.NotWritable)},
	{broker.ErrNotLeader, http.StatusServiceUnavailable, string(wire.NotLeader)},
	{broker.ErrInDoubt, http.StatusServiceUnavailable, string(wire.PubFailed)},
	{admin.ErrUnavailable, http.StatusServiceUnavailable, string(wire.NotWritable)},
	{controller.ErrUnavailable, http.StatusServiceUnavailable, "NO_QUORUM"},
	{catalog.ErrTooFewNodes, http.StatusServiceUnavailable, "TOO_FEW_NODES"},
	{controller.ErrMemberNotFound, http.StatusNotFound, "MEMBER_NOT_FOUND"},
	{broker.ErrBadPartition, http.StatusBadRequest, "INVALID_ARG_PARTITION"},
	{broker.ErrFull, http.StatusTooManyRequests, string(wire.ChannelFull)},
	{broker.ErrDelay, http.StatusBadRequest, string(wire.BadDelay)},
	{broker.ErrEmpty, http.StatusBadRequest, "MSG_EMPTY"},
	{broker.ErrTooBig, http.StatusRequestEntityTooLarge, "MSG_TOO_BIG"},
	{broker.ErrNotExtended, http.StatusBadRequest, string(wire.ExtNotSupported)},
	{message.ErrHeaders, http.StatusBadRequest, string(wire.InvalidJSONHeader)},
	{message.ErrTraceID, http.StatusBadRequest, string(wire.InvalidTraceID)},
	{catalog.ErrTopicNotFound, http.StatusNotFound, "TOPIC_NOT_FOUND"},
	{catalog.ErrChannelNotFound, http.StatusNotFound, "CHANNEL_NOT_FOUND"},
	{partition.ErrChannelGone, http.StatusNotFound, "CHANNEL_NOT_FOUND"},
	{catalog.ErrNodeNotFound, http.StatusNotFound, "NODE_NOT_FOUND"},
	{admin.ErrNoMessage, http.StatusNotFound, "MESSAGE_NOT_FOUND"},
	{message.ErrStart, http.StatusBadRequest, "INVALID_OFFSET"},
	{filter.ErrInvalid, http.StatusBadRequest, string(wire.BadFilter)},
	{partition.ErrBusy, http.StatusServiceUnavailable, string(wire.NotWritable)},
	{catalog.ErrConflict, http.StatusConflict, "CONFLICT"},
	{catalog.ErrShunned, http.StatusConflict, "TOMBSTONED"},
	{catalog.ErrStale, http.StatusConflict, "CONFLICT"},
	{catalog.ErrTopicExists, http.StatusConflict, "TOPIC_EXISTS"},
	{broker.ErrNoDamage, http.StatusConflict, "NO_DAMAGE"},
	{catalog.ErrInvalid, http.StatusBadRequest, "INVALID_REQUEST"},
}

// refusalOf returns err as a client in vhost sees it.
func refusalOf(err error, vhost message.Vhost) (_ reply, code string) {
	if answer, ok := errors.AsType[tlsRequired](err); ok {
		return answer, codeTLSRequired
	}
	if f, ok := errors.AsType[*failure](err); ok { // which quotes the client's own words
		return f, f.code
	}
	f := failureOf(err)
	f.detail = localize(vhost, f.detail)
	return f, f.code
}

func failureOf(err error) *failure {
	// A full disk comes first, since it can be the cause of another error.
	if errors.Is(err, broker.ErrDiskFull) || vfs.IsNoSpace(err) {
		return &failure{http.StatusInsufficientStorage, string(wire.DiskFull), err.Error()}
	}
	for _, t := range translations {
		if errors.Is(err, t.err) {
			return &failure{t.status, t.code, err.Error()}
		}
	}
	return &failure{http.StatusInternalServerError, codeInternal, err.Error()}
}

func topicNotFound(name string) error { return fmt.Errorf("%w: %q", catalog.ErrTopicNotFound, name) }
