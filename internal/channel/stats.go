package channel

// Stats describes a window.
type Stats struct {
	InFlight, Deferred, Finishing int
	Indexed                       int  // of Deferred, those in the delayed index
	Recalled                      int  // back from the index, and waiting for a consumer
	Waiting                       int  // behind a key, or for a tag
	Halted                        bool // at unreadable messages
	OverBudget                    bool // reading has stopped until some are finished
	Looping                       int  // requeued again and again, with short delays
	Throttled                     bool // because of those
}

// Stats describes the window.
func (w *Window) Stats() Stats {
	indexed := w.cursor.CountShelved()
	for s, n := range w.recalled {
		if stage(s) != deferred && stage(s) != moving {
			indexed -= n
		}
	}
	return Stats{
		InFlight: w.count(inFlight), Deferred: w.logged[deferred] + w.logged[moving] + indexed, Finishing: w.count(finishing) + w.count(dying),
		Indexed: indexed, Recalled: w.recalled[ready], Waiting: w.gate.waiting + w.parked,
		Halted: w.halted, OverBudget: w.next < w.limit && w.share.spent(w.heldBack()), Looping: w.looping, Throttled: w.throttled(),
	}
}

// Departures returns the counts since the window was made.
func (w *Window) Departures() Departures { return w.departures }

// Blocker returns the message with the most others waiting behind it.
func (w *Window) Blocker() (Ref, bool) {
	holder, waiting := w.gate.longest()
	if waiting == 0 {
		return Ref{}, false
	}
	return w.pending.get(holder).ref, true
}
