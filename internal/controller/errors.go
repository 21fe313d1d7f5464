package controller

import (
	"errors"

	"example.com/strand/internal/catalog"
)

var (
	// ErrClosed reports a command proposed after Close.
	ErrClosed = errors.New("controller is closed")
	// ErrUnavailable reports a change that no leader confirmed in time. It may yet take effect.
	ErrUnavailable = errors.New("no majority of the nsqlookupd members answers")
	// ErrMemberNotFound reports an address at which there is no member.
	ErrMemberNotFound = errors.New("member not found")

	errWithdrawn = errors.New("this member is closing, or its disk hangs")
)

// causes are the errors that keep their identity on the way from the leader.
var causes = map[string]error{
	"topic_not_found":   catalog.ErrTopicNotFound,
	"channel_not_found": catalog.ErrChannelNotFound,
	"topic_exists":      catalog.ErrTopicExists,
	"node_not_found":    catalog.ErrNodeNotFound,
	"stale":             catalog.ErrStale,
	"conflict":          catalog.ErrConflict,
	"shunned":           catalog.ErrShunned,
	"invalid":           catalog.ErrInvalid,
	"too_few_nodes":     catalog.ErrTooFewNodes,
	"limit":             catalog.ErrLimit,
	"user_not_found":    catalog.ErrUserNotFound,
	"user_exists":       catalog.ErrUserExists,
	"vhost_not_found":   catalog.ErrVhostNotFound,
	"vhost_exists":      catalog.ErrVhostExists,
	"vhost_in_use":      catalog.ErrVhostInUse,
	"member_not_found":  ErrMemberNotFound,
	"unavailable":       ErrUnavailable,
}

// outcome is an error, or the lack of one, as it travels.
type outcome struct {
	Text  string `json:"error,omitzero"`
	Cause string `json:"cause,omitzero"`
}

func outcomeOf(err error) outcome {
	if err == nil {
		return outcome{}
	}
	for name, cause := range causes {
		if errors.Is(err, cause) {
			return outcome{err.Error(), name}
		}
	}
	return outcome{Text: err.Error()}
}

func (o outcome) err() error {
	if o.Text == "" {
		return nil
	}
	return remoteError{o.Text, causes[o.Cause]}
}

type remoteError struct {
	text  string
	cause error
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.cause }
