package broker

import (
	"cmp"
	"time"

	"example.com/strand/internal/message"
)

const (
	maintainEvery = time.Second
	// scrubShare is the part of the catch-up rate at which old segments are checked.
	scrubShare = 4
)

// maintain does the node's periodic work, so that no partition needs a ticker.
func (b *Broker) maintain() {
	ticker := time.NewTicker(maintainEvery)
	defer ticker.Stop()
	<-b.loaded
	for {
		b.buryTombstones()
		low, scrub := b.disk.Check(), int(b.config.CatchUpRate/scrubShare)
		for _, t := range b.allTopics() {
			scrub -= t.maintain(low, scrub)
		}
		select {
		case <-b.running.Done():
			return
		case <-ticker.C:
		}
	}
}

// buryTombstones finishes the deletions that a crash or an error interrupted.
func (b *Broker) buryTombstones() {
	for _, tombstone := range b.Catalog().Tombstones(b.self.ID) {
		if t := b.withID(tombstone.Topic); t == nil {
			_ = b.bury(tombstone) // it is logged, and tried again
		} else if tombstone.Partition != message.AnyPartition { // otherwise reconcile closes it first
			unlock := b.reconciling.lock(t.name)
			t.buryDropped()
			unlock()
		}
	}
}

// maintain applies retention and retries what has failed. It checks up to scrub
// bytes of old segments, and returns how many it did.
func (t *Topic) maintain(diskLow bool, scrub int) (scrubbed int) {
	v := t.view.Load()
	retention := cmp.Or(v.spec.Retention, t.b.config.Retention)
	if diskLow || message.Ephemeral(t.name) {
		retention = 0
	}
	for _, r := range v.replicas {
		if r == nil {
			continue
		}
		r.Maintain(retention)
		scrubbed += r.Scrub(scrub - scrubbed)
	}
	t.router.expire(time.Now())
	t.rewire()
	t.expireChannels(v.spec)
	if len(t.unused()) > 0 {
		t.b.background.Go(func() { t.b.vacateWithin(t.name, leavePatience) })
	}
	return scrubbed
}
