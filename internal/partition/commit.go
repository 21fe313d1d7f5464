package partition

import (
	"errors"
	"slices"

	"example.com/strand/internal/segment"
)

// advance acts on whatever has been committed since it was last called.
func (p *Partition) advance() {
	p.review()
	committed := p.leader.Committed()
	news := committed > p.end.Index
	if err := p.commit(committed, p); err != nil {
		p.breakDown(err)
		return
	}
	n := 0
	for n < len(p.outcomes) && p.outcomes[n].index <= committed {
		n++
	}
	for _, o := range p.outcomes[:n] {
		if o.paced {
			p.holdBack(o)
		} else {
			p.due = append(p.due, o)
		}
	}
	p.outcomes = slices.Delete(p.outcomes, 0, n)

	if !p.leader.Established() || p.stopped != nil {
		return
	}
	if p.reconfigured {
		p.reconfigured, p.state.doubt, news = false, noOffset, true
		p.syncChannels()
	}
	if news {
		p.serve()
	}
	if p.full {
		p.kick()
	}
}

// failPublishes ends every publish that has no answer yet. Those that have
// their place in the log may still be committed.
func (p *Partition) failPublishes(err error) {
	doubt := err
	if !errors.Is(err, segment.ErrFailed) {
		doubt = inDoubt(err)
	}
	p.outcomes = slices.DeleteFunc(p.outcomes, func(o outcome) bool {
		if o.publish {
			p.due = append(p.due, outcome{done: o.done, err: doubt})
		}
		return o.publish
	})
	p.refuseQueued(err)
}

func (p *Partition) refuseQueued(err error) {
	p.queue = slices.DeleteFunc(p.queue, func(r request) bool {
		if r.Count > 0 {
			p.due = append(p.due, outcome{done: r.done, err: err})
		}
		return r.Count > 0
	})
}

// failAll ends every request that has no answer yet.
func (p *Partition) failAll(err error) {
	p.failPublishes(err)
	p.due, p.paced = append(p.due, p.paced...), nil
	for _, o := range p.outcomes {
		p.due = append(p.due, outcome{done: o.done, err: err})
	}
	for _, r := range p.queue {
		p.due = append(p.due, outcome{done: r.done, err: err})
	}
	p.outcomes, p.queue = nil, nil
}

// unlockAndConfirm releases mu, and gives the answers that are due.
func (p *Partition) unlockAndConfirm() {
	due := p.due
	if len(due) == 0 {
		p.mu.Unlock()
		return
	}
	p.due, p.spare = p.spare, nil
	p.mu.Unlock()
	for _, o := range due {
		if o.done != nil {
			o.done.Confirm(o.receipt, o.err)
		}
	}
	clear(due)
	p.mu.Lock()
	p.spare = due[:0]
	p.mu.Unlock()
}
