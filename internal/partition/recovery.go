package partition

import (
	"bytes"
	"math"

	"example.com/strand/internal/segment"
)

// recovery folds the log into a partition that nobody else can reach yet.
type recovery struct{ *Partition }

func (r recovery) Restore(snapshot []byte) error { return r.state.restore(snapshot) }

func (r recovery) Replay(e *segment.Entry) error {
	kept := *e
	kept.Payload = bytes.Clone(e.Payload)
	r.hold(kept)
	if !r.fsync {
		// Its recorded commit index trails by a whole segment.
		return r.commit(e.Index)
	}
	return r.commit(e.Commit)
}

func (r recovery) Damaged(d *segment.Damage) {
	r.noteDamage(d)
	// Damage lies at or below a commit index, and so does all that came before it.
	if err := r.commit(math.MaxUint64); err != nil {
		r.logger.Error("cannot apply the entries before the damage", "error", err)
	}
	r.state.doubt = min(r.state.doubt, d.Offsets.Start)
	r.rollDue = true // the next start then has a snapshot from after the damage
}
