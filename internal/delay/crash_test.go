package delay_test

import (
	"errors"
	"syscall"
	"testing"

	"example.com/strand/internal/delay"
	"example.com/strand/internal/delay/delaytest"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs/crashfs"
)

// Each change to the disk fails in turn and is tried again, and the power is cut before every one.
func TestTestStoreOutlastsFailuresAndPowerCuts(t *testing.T) {
	batches := [][]delay.Op{scattered(1, 0, 6, 100), removals(scattered(1, 2, 2, 0)), scattered(2, 0, 1, 700)}
	for failAt, changes := 0, 1; failAt <= changes; failAt++ {
		disk, done := crashfs.New(), 0
		changes = 0
		cut := func() {
			for seed := range uint64(3) {
				s, want := mustOpen(t, delaytest.Opener(disk.Crash(seed+uint64(3*changes)))), model{}
				applied := max(done, int(s.Mark().Applied))
				for _, ops := range batches[:applied] {
					want.apply(ops)
				}
				want.expect(t, s, delay.Mark{Applied: segment.Index(applied)})
			}
		}
		disk.SetHook(func(crashfs.Op) error {
			cut()
			if changes++; changes == failAt {
				return syscall.ENOSPC
			}
			return nil
		})
		s, err := delaytest.Opener(disk)(name)
		if errors.Is(err, syscall.ENOSPC) {
			s = mustOpen(t, delaytest.Opener(disk))
		}
		for ; done < len(batches); done++ {
			mark := delay.Mark{Applied: segment.Index(done + 1)}
			if err = s.Apply(batches[done], mark); errors.Is(err, syscall.ENOSPC) {
				err = s.Apply(batches[done], mark)
			}
			check(t, err)
		}
		cut()
	}
}
