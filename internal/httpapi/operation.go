package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const (
	defaultWait = 30 * time.Second
	longestWait = 2 * time.Minute // within writeTimeout
	// lookEvery is how often a waiting call looks at the catalog, which can
	// change far more often than every partition can be read.
	lookEvery = 50 * time.Millisecond
	mostNamed = 10
)

// progress is the answer to a call that takes time.
type progress struct {
	Done bool `json:"done"`
	Left int  `json:"partitions_left"`
	// Waiting says what the first few wait for.
	Waiting []string `json:"waiting_for,omitzero"`
}

// pending counts a partition as left to do, unless it awaits nothing.
func (p *progress) pending(t *catalog.Topic, number int, awaits string) {
	if awaits == "" {
		return
	}
	if p.Left++; p.Left <= mostNamed {
		p.Waiting = append(p.Waiting, t.Ref(message.Partition(number)).Name()+": "+awaits)
	}
}

func (p progress) write(w http.ResponseWriter, r *http.Request) {
	status, code := http.StatusAccepted, "ACCEPTED"
	if p.Done {
		status, code = http.StatusOK, "OK"
	}
	data, _ := json.Marshal(p) // these types always encode
	object(data).send(w, r, status, code, data)
}

// A gauge tells how far an operation has come. It is done when nothing is waiting.
type gauge func() (progress, error)

// operation is an endpoint that begins some work, and waits for it as long as the caller asks.
func (a *lookupAPI) operation(begin func(r *request, deadline time.Time) (gauge, error)) endpoint {
	return func(r *request) (reply, error) {
		deadline := time.Now().Add(r.wait())
		measure, err := begin(r, deadline)
		for err == nil {
			var p progress
			seen := a.cluster.Catalog().Revision()
			p, err = measure()
			if p.Done = len(p.Waiting) == 0; err == nil && (p.Done || !a.changes(r, seen, deadline)) {
				for i, awaits := range p.Waiting {
					p.Waiting[i] = localize(r.vhost, awaits)
				}
				return p, nil
			}
		}
		return nil, err
	}
}

func (r *request) wait() time.Duration {
	if !r.has("wait") {
		return defaultWait
	}
	d, err := time.ParseDuration(r.query.Get("wait"))
	if err != nil || d < 0 || d > longestWait {
		r.refuse("wait", fmt.Sprintf("a duration from 0 to %v, such as 30s", longestWait))
	}
	return d
}

// changes reports whether the catalog moves on from seen while the caller waits.
func (a *lookupAPI) changes(r *request, seen catalog.Revision, deadline time.Time) bool {
	for time.Now().Before(deadline) {
		select {
		case <-r.Context().Done():
			return false
		case <-time.After(min(lookEvery, time.Until(deadline))):
		}
		if a.cluster.Catalog().Revision() != seen {
			return true
		}
	}
	return false
}
