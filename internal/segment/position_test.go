package segment

import (
	"testing"

	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
)

func (f *fixture) wantOffsetOf(position message.Position, want message.Offset) {
	f.t.Helper()
	if got, err := f.OffsetOf(position); got != want || err != nil {
		f.t.Fatalf("OffsetOf(%d) = %d, %v; want %d", position, got, err, want)
	}
}

// wantPositions checks the first and last byte of some batches, trimmed or not, and the end.
func (f *fixture) wantPositions() {
	f.t.Helper()
	for i := 0; i < f.stored; i += 1 + f.stored/4 {
		if e := &f.model[i]; e.Count > 0 && len(e.Payload) > 0 {
			f.wantOffsetOf(e.Position, max(e.Offset, f.Extent().Start))
			f.wantOffsetOf(e.tip().Position-1, max(e.Offset, f.Extent().Start))
		}
	}
	f.wantOffsetOf(f.Tip().Position, f.Tip().Offset)
	f.wantOffsetOf(f.Tip().Position+1, f.Tip().Offset)
}

func TestOffsetOfStopsAtDamageOnlyWithinIt(t *testing.T) {
	f := threeSegments(t, vfs.NewMem())
	f.flip(f.file(0, segmentExt), f.model[2].At+20)
	check(t, f.fs.Remove(f.file(1, segmentExt)))
	for i, want := range map[int]message.Offset{0: 0, 2: 2, 3: 3, 4: 5, 7: 5, 8: 10, 11: 13} {
		f.wantOffsetOf(f.model[i].Position+1, want)
	}
}
