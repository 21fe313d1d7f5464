package controller

import (
	"context"
	"slices"
	"time"
)

// hungAfter is how long one write may take before the disk counts as hung.
const hungAfter = 5 * time.Second

// watchdog tells a hung disk from a slow one. It counts ticks and reads no
// clock, so a pause of the whole process is not held against the disk.
type watchdog struct {
	ended  uint64
	waited time.Duration
}

// tick takes the store's counts of writes, and reports whether the disk hangs.
func (w *watchdog) tick(begun, ended uint64) bool {
	if begun == ended || ended != w.ended {
		*w = watchdog{ended: ended}
	} else {
		w.waited += tickEvery
	}
	return w.waited >= hungAfter
}

// watchDisk withdraws the member for as long as its disk hangs. Raft's
// heartbeats touch no disk, so such a leader would keep its place and commit nothing.
func (m *Member) watchDisk(withdraw context.CancelFunc) {
	var dog watchdog
	for pause(m.ctx, tickEvery) {
		ended := m.store.ended.Load() // first, so that it is not ahead of begun
		hung := dog.tick(m.store.begun.Load(), ended)
		switch withdrawn := m.duty().Err() != nil; {
		case hung && !withdrawn && m.hasFellowVoters():
			m.config.Logger.Error("a write to the catalog's disk hangs; leaving the cluster to the other members until it ends",
				"folder", m.config.Dir, "waited", hungAfter)
			withdraw()
		case !hung && withdrawn:
			m.config.Logger.Info("the write to the catalog's disk has ended; rejoining the other members")
			withdraw = m.takeUpDuty()
			select {
			case m.rejoined <- struct{}{}:
			default:
			}
		}
	}
}

func (m *Member) hasFellowVoters() bool {
	return slices.ContainsFunc(m.configured(), func(other MemberInfo) bool { return other.Voter && other.ID != m.id })
}

// duty ends when the member withdraws or closes, and with it Raft's streams and any term.
func (m *Member) duty() context.Context { return *m.onDuty.Load() }

func (m *Member) takeUpDuty() (withdraw context.CancelFunc) {
	ctx, withdraw := context.WithCancel(m.ctx)
	m.onDuty.Store(&ctx)
	return withdraw
}
