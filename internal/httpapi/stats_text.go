package httpapi

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// text lays the stats out for a terminal. Whatever a client chose is quoted, so
// that it can neither start a line nor send a control sequence.
func (s *statsReply) text() text {
	var b strings.Builder
	fmt.Fprintf(&b, "Strand nsqd v%s\nstart_time %s\n\nHealth: %s\n", s.Version, time.Unix(s.StartTime, 0).UTC().Format(time.RFC3339), s.Health)
	if m := s.Memory; m != nil {
		fmt.Fprintf(&b, "\nMemory: heap_in_use_bytes: %d heap_objects: %d gc_total_runs: %d\n", m.HeapInUseBytes, m.HeapObjects, m.GCRuns)
	}
	if t := s.Trace; t != nil {
		fmt.Fprintf(&b, "\nTrace: written: %d dropped: %d export_dropped: %d\n", t.Written, t.Dropped, t.ExportDropped)
	}
	b.WriteString(heading("Topics", len(s.Topics)))
	for _, t := range s.Topics {
		fmt.Fprintf(&b, "%s[%-15s] depth: %-5d be-depth: %-5d msgs: %-8d partitions: %d led here: %d retention: %v%s%s%s\n",
			pauseMark(t.Paused), t.FullName, t.Depth, t.BackendDepth, t.Messages, t.Partitions, t.Led,
			time.Duration(t.RetentionMillis)*time.Millisecond, unlessZero(" retention_bytes: %d", t.RetentionBytes), unlessZero(" traced: %t", t.Traced),
			vhostMark(t.Vhost))
		for _, ch := range t.Channels {
			ch.writeText(&b)
		}
	}
	b.WriteString(heading("Producers", len(s.Producers)))
	for _, p := range s.Producers {
		fmt.Fprintf(&b, "   %s\n", p.label())
		for _, c := range p.Published {
			fmt.Fprintf(&b, "      [%-15s] msgs: %d%s\n", c.Topic, c.Count, vhostMark(c.Vhost))
		}
	}
	return text(b.String())
}

func (ch *channelRow) writeText(b *strings.Builder) {
	fmt.Fprintf(b, "   %s[%-25s] depth: %-5d be-depth: %-5d inflt: %-4d def: %-4d re-q: %-5d timeout: %-5d msgs: %-8d order: %s waiting: %d\n",
		pauseMark(ch.Paused), ch.Name, ch.Depth, ch.BackendDepth, ch.InFlight, ch.Deferred, ch.Requeues, ch.Timeouts, ch.Messages, ch.Order, ch.Waiting)
	const indent = "         "
	for _, line := range []string{
		unlessZero(" delayed on disk: %d", ch.Delayed) + unlessZero(" lost delayed: %d", ch.LostDelayed) + unlessZero(" looping: %d", ch.Looping) +
			unlessZero(" filtered: %d", ch.Filtered) + unlessZero(" expired: %d", ch.Expired) + unlessZero(" overflowed: %d", ch.Overflowed) +
			unlessZero(" refused: %d", ch.Refused) + unlessZero(" dead letters: %d", ch.DeadLetters) + unlessZero(" traced: %t", ch.Traced) +
			unlessZero(" skipped: %t", ch.Skipped),
		ch.policyText(),
		unlessZero("filter: %q", ch.Filter),
		unlessZero("throttled: %s", ch.Throttled),
		unlessZero("cannot publish dead letters: %q", ch.DeadLetterError),
	} {
		b.WriteString(unlessZero(indent+"%s\n", strings.TrimSpace(line)))
	}
	if ch.OverBudget {
		fmt.Fprintf(b, indent+"over budget, blocking key: %q\n", ch.BlockingKey)
	}
	if ch.Halted {
		b.WriteString(indent + "halted at unreadable messages\n")
	}
	for _, d := range ch.Damage {
		fmt.Fprintf(b, indent+"damage: partition %d, offsets [%d, %d) in %q\n", d.Partition, d.Start, d.End, d.File)
	}
	for _, c := range ch.Clients {
		fmt.Fprintf(b, indent+"%s state: %d inflt: %-4d rdy: %-4d fin: %-8d re-q: %-8d msgs: %d%s\n",
			c.label(), c.State, c.InFlight, c.Ready, c.Finishes, c.Requeues, c.Messages, unlessZero(" tag: %q", c.DesiredTag))
	}
}

func (ch *channelRow) policyText() string {
	if ch.Policy == policyRowOf(catalog.Policy{}) {
		return ""
	}
	data, _ := json.Marshal(ch.Policy) // numbers and strings always encode
	return "policy: " + string(data)
}

func unlessZero[T comparable](format string, value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func (c *clientRow) label() string {
	return fmt.Sprintf("[%s %s %q %q]", c.Version, c.RemoteAddress, c.ID, c.UserAgent)
}

func heading(title string, rows int) string {
	if rows == 0 {
		return "\n" + title + ": None\n"
	}
	return "\n" + title + ":\n"
}

func vhostMark(v message.Vhost) string {
	if v == message.DefaultVhost {
		return ""
	}
	return fmt.Sprintf(" vhost: %q", v)
}

func pauseMark(paused bool) string {
	if paused {
		return "*P "
	}
	return "   "
}
