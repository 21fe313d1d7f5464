package httpapi

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/message"
)

const defaultLimit = 20

// oneOf returns the one of the named parameters that is given, or "" if none is.
func (r *request) oneOf(names ...string) (given string) {
	for _, name := range names {
		if r.has(name) && given != "" {
			r.refuse(name, "left out when there is "+given)
		} else if r.has(name) {
			given = name
		}
	}
	return given
}

// needsOneOf is oneOf for a call that cannot do without.
func (r *request) needsOneOf(names ...string) string {
	given := r.oneOf(names...)
	if given == "" {
		r.fail(&failure{http.StatusBadRequest, "MISSING_ARG_" + strings.ToUpper(names[0]), "the query needs the parameter " + strings.Join(names, " or ")})
	}
	return given
}

// amount reads a number from zero up. An empty or absent one is zero.
func (r *request) amount(name string) int64 {
	text := r.query.Get(name)
	n, err := strconv.ParseInt(text, 10, 64)
	if text != "" && (err != nil || n < 0) {
		r.refuse(name, "a whole number, 0 or above")
	}
	return n
}

// duration reads one from zero up. An empty or absent one is zero.
func (r *request) duration(name string) time.Duration {
	text := r.query.Get(name)
	d, err := message.ParseMillis(text)
	if err != nil {
		d, err = time.ParseDuration(text)
	}
	if text != "" && (err != nil || d < 0) {
		r.refuse(name, "a duration such as 90s, or whole milliseconds, from 0 to ten years")
	}
	return d
}

// moment reads a time. An absent one is the zero Start.
func (r *request) moment(name string) message.Start {
	if !r.has(name) {
		return message.Start{}
	}
	text := r.query.Get(name)
	at, err := message.ParseStart("timestamp:" + text)
	if err != nil {
		at, err = message.ParseStart("time:" + strings.Replace(text, " ", "+", 1)) // an unescaped + arrives as a space
	}
	if err != nil {
		r.refuse(name, "a time in RFC 3339 form or Unix seconds, from 1970 to 2262")
	}
	return at
}

// ids reads from one to so many message ids.
func (r *request) ids(most int) []message.ID {
	texts := r.query["id"]
	if r.required("id"); len(texts) == 0 || len(texts) > most {
		r.fail(&failure{http.StatusBadRequest, "INVALID_ARG_ID", fmt.Sprintf("this call takes at most %d of id, not %d", most, len(texts))})
		return []message.ID{0}
	}
	ids := make([]message.ID, len(texts))
	for i, text := range texts {
		base := 10
		if len(text) == 16 && text[0] == '0' { // as every id begins in hex, and none in decimal
			base = 16
		}
		n, err := strconv.ParseUint(text, base, 64)
		if ids[i] = message.ID(n); err != nil || !possible(ids[i]) {
			r.fail(&failure{http.StatusBadRequest, "INVALID_ARG_ID", fmt.Sprintf("id must be a message id, in decimal or as 16 hex digits, not %.80q", text)})
		}
	}
	return ids
}

// possible reports whether some message could have the id.
func possible(id message.ID) bool {
	return id.Partition() < message.MaxPartitions && id != message.NewID(id.Partition(), 0)-1
}

func (r *request) key() []byte {
	key := r.query.Get("key")
	if key == "" || len(key) > message.MaxKeyBytes {
		r.refuse("key", fmt.Sprintf("1 to %d bytes", message.MaxKeyBytes))
	}
	return []byte(key)
}

// choice reads which messages a call is to change: by id, or in the other way that it has.
func (r *request) choice(other string) (c admin.Choice) {
	switch r.needsOneOf("id", other) {
	case "id":
		c.IDs = r.ids(admin.MaxLimit)
	case "key":
		c.Key = r.key()
	case "all":
		if c.All = r.boolean("all", false); !c.All {
			r.refuse("all", "true, or left out in favour of id")
		}
	}
	return c
}

func (r *request) cursor() (c admin.Cursor) {
	if c.UnmarshalText([]byte(r.query.Get("cursor"))) != nil {
		r.refuse("cursor", "as an earlier answer gave it")
	}
	return c
}

func (r *request) paging() admin.Paging {
	return admin.Paging{Cursor: r.cursor(), Limit: r.integer("limit", defaultLimit, 1, admin.MaxLimit)}
}

// somePartitions reads a topic, and one of its partitions or else message.AnyPartition.
func (a *lookupAPI) somePartitions(r *request) (topic string, number message.Partition) {
	topic, number = r.topic("topic"), message.AnyPartition
	if t := a.cluster.Catalog().Topic(topic); t != nil && r.namesPartition() {
		number = r.partition(len(t.Partitions))
	}
	return topic, number
}
