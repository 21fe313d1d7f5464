package clustertest

import (
	"fmt"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
)

// delaysInMemory is how many of the messages of keepsDueTimes are to wait in memory.
const delaysInMemory = 4

func roomForDelays(n int) []string { return []string{fmt.Sprint("--max-delayed-in-memory=", n)} }

func TestDelaysKeepTheirDueTimesThroughAKill(t *testing.T) {
	r := startRig(t, setup{nodes: 1, copies: 1, nodeFlags: roomForDelays(delaysInMemory)})
	node := r.Nodes()[0]
	check := keepsDueTimes(r, node)
	r.restart(node)
	check(r)
}

// keepsDueTimes delays publishes and requeues, in memory and in the index. The short
// ones must come, and not early. The long ones must show the same due times.
func keepsDueTimes(r *rig, leader *member) func(*rig) {
	const (
		name  = "delays"
		short = 3 * time.Second
		slack = 50 * time.Millisecond // a delay that began again would be off by far more
	)
	r.createLedBy(leader, name)
	producer, in := r.producer(), r.inbox(name, work)
	var long []string
	soon, came := map[string]time.Time{}, map[string]bool{}
	// On a slow machine a short one comes before the fault, and then maybe again.
	finish := func(t *testing.T, a arrival) {
		t.Helper()
		if due, ok := soon[string(a.Body)]; !ok || a.at.Before(due) {
			t.Fatalf("%q came early, at %v", a.Body, a.at)
		}
		a.Finish()
		came[string(a.Body)] = true
	}
	// The first two pairs fill the memory, so the third goes to the index although it is short.
	for i, delay := range []time.Duration{5 * time.Minute, short, short, time.Hour} {
		published, requeued := fmt.Sprint("published ", i), fmt.Sprint("requeued ", i)
		note := func(body string) {
			if delay == short {
				soon[body] = time.Now().Add(delay)
			} else {
				long = append(long, body)
			}
		}
		note(published)
		must(r.t, producer.DeferredPublish(name, delay, []byte(published)))
		must(r.t, producer.Publish(name, []byte(requeued)))
		a := in.next()
		for ; string(a.Body) != requeued; a = in.next() {
			finish(r.t, a)
		}
		note(requeued)
		a.Requeue(delay)
	}
	before := r.awaitListed(r.admin().Delayed(r.t.Context(), name, work), long...)
	r.awaitWorkStats(leader, name, func(s workStats) bool { return s.Indexed >= 2 && s.Deferred-s.Indexed >= 2 })
	r.outwaitProgress(func() error { return producer.DeferredPublish(name, time.Hour, []byte("later")) })

	return func(r *rig) {
		in.t = r.t
		after := r.awaitListed(r.admin().Delayed(r.t.Context(), name, work), long...)
		for _, body := range long {
			was, is := before[body], after[body]
			if is.Due.Sub(was.Due).Abs() > slack || is.ID != was.ID || is.Attempts != was.Attempts {
				r.t.Errorf("%q was %d, %+v, and is %d, %+v", body, was.ID, was.Standing, is.ID, is.Standing)
			}
		}
		for len(came) < len(soon) {
			finish(r.t, in.next())
		}
		for _, body := range long {
			_, err := r.admin().ReleaseDelayed(r.t.Context(), name, work, nsq.ByID(before[body].ID))
			must(r.t, err)
			for a := in.next(); string(a.Body) != body; a = in.next() {
				finish(r.t, a)
			}
		}
	}
}
