package admin

import (
	"cmp"
	"slices"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
)

// Bounds on a page. One message is let in whatever its size.
const (
	MaxLimit  = 1000
	pageBytes = 4 << 20
)

// Message is a stored message, and where it stands.
type Message struct {
	Topic    string
	ID       message.ID
	Position message.Position
	Time     int64                       // when it was stored, in Unix nanoseconds
	Record   []byte                      // encoded
	Channels map[string]channel.Standing // by name
	// In a list of a channel's waiting messages, these are of that channel.
	Standing channel.Standing
	Host     string

	Place Place
	At    uint64 // the cursor that leads to it
	Rank  int64  // orders it among those of other partitions
}

// Paging asks for one page of a list.
type Paging struct {
	Cursor Cursor // of the page before, if any
	Limit  int
}

// Page is part of a list, to which each partition gives messages in rising rank.
//
// Invariant: no message before Next is left out, and with More, none that is
// left out ranks below Horizon.
type Page struct {
	Messages []Message
	Next     Cursor
	More     bool
	Horizon  int64
	Total    int      // of delayed messages, on all pages
	Damage   []string // what was passed over

	bytes int
}

// Add appends a partition's next message, or else ends the page and reports false.
func (p *Page) Add(m Message, limit int) bool {
	n := len(p.Messages)
	if n > 0 {
		m.Rank = max(m.Rank, p.Messages[n-1].Rank) // whatever a clock did, a partition keeps its order
	}
	if p.bytes += len(m.Record); n >= limit || n > 0 && p.bytes > pageBytes {
		p.Stop(m.Rank)
		return false
	}
	if p.Messages = append(p.Messages, m); p.bytes > pageBytes {
		p.Stop(m.Rank) // the partition's own bound may have ended its list here
	}
	return true
}

// Stop notes that there is more, of this rank or above.
func (p *Page) Stop(rank int64) {
	if n := len(p.Messages); n > 0 {
		rank = max(rank, p.Messages[n-1].Rank)
	}
	if !p.More || rank < p.Horizon {
		p.More, p.Horizon = true, rank
	}
}

// join merges the pages of different partitions. What it leaves out is found again from Next.
func join(a, b Page, limit int) Page {
	p := Page{
		Next: a.Next.with(b.Next), More: a.More, Horizon: a.Horizon,
		Total: a.Total + b.Total, Damage: slices.Concat(a.Damage, b.Damage),
	}
	if b.More {
		p.Stop(b.Horizon)
	}
	all := slices.Concat(a.Messages, b.Messages)
	slices.SortFunc(all, func(a, b Message) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Place.Topic, b.Place.Topic),
			cmp.Compare(a.Place.Partition, b.Place.Partition), cmp.Compare(a.At, b.At))
	})
	for _, m := range all {
		if p.More && m.Rank > p.Horizon || !p.Add(m, limit) {
			break
		}
	}
	for _, m := range all[len(p.Messages):] {
		p.Next[m.Place] = min(p.Next[m.Place], m.At)
	}
	return p
}
