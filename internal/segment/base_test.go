package segment

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"syscall"
	"testing"

	"example.com/strand/internal/vfs"
	"example.com/strand/internal/vfs/crashfs"
)

var laterBase = Base{Tip{Index: 6, Epoch: 3, Offset: 70, Position: 900}, []byte("the leader's state")}

// wantReset checks that the folder holds only a working log that starts at base.
func wantReset(t tester, fsys vfs.FS, base Base) {
	t.Helper()
	f := open(t, fsys, Options{})
	got, err := f.Base()
	if err != nil || got.Tip != base.Tip || string(got.Snapshot) != string(base.Snapshot) || f.Tip() != base.Tip ||
		f.replayed.snapshot != string(base.Snapshot) || len(f.replayed.damage) > 0 || len(f.files()) != 1 {
		t.Fatalf("base %+v, %v; tip %+v in %d files", got, err, f.Tip(), len(f.files()))
	}
	next := Header{Index: base.Tip.Index + 1, Epoch: base.Tip.Epoch, Offset: base.Tip.Offset, Position: base.Tip.Position, Count: 1}
	check(t, f.Append([]Entry{{Header: next}}))
	if check(t, f.Truncate(base.Tip.Index)); f.Tip() != base.Tip {
		t.Fatalf("truncated to %+v", f.Tip())
	}
	check(t, f.Close())
}

func TestPowerCutAtEveryStepOfReset(t *testing.T) {
	sameName := Base{Tip{Index: 4, Epoch: 9, Offset: 5}, []byte("another state")}
	for _, base := range []Base{laterBase, sameName} {
		disk := crashfs.New()
		f := threeSegments(t, disk)
		writeFile(t, disk, path.Join(logDir, "other"), []byte("of the old log"))
		check(t, disk.SyncDir(logDir))
		old, seen := f.filesButIndexes(), map[string]bool{}
		var seed uint64
		disk.SetHook(func(crashfs.Op) error {
			for range 12 {
				seed++
				f.fs = disk.Crash(seed)
				switch _, err := Open(f.fs, logDir, f.options, new(recorder)); {
				case err != nil:
					wantErr(t, err, ErrUnreadable)
					seen["unreadable"] = true
				case maps.Equal(f.filesButIndexes(), old):
					seen["old"] = true
				default:
					wantReset(t, f.fs, base)
					seen["new"] = true
				}
				check(t, Reset(f.fs, logDir, base))
				wantReset(t, f.fs, base)
			}
			return nil
		})
		if check(t, Reset(disk, logDir, base)); len(seen) != 3 {
			t.Fatalf("saw only %v", seen)
		}
		for seed := range uint64(12) {
			wantReset(t, disk.Crash(seed), base)
		}
	}
}

func TestResetOnDisk(t *testing.T) {
	disk := openDisk(t)
	for _, base := range []Base{laterBase, {}} { // the folder is missing at first
		check(t, Reset(disk, logDir, base))
		wantReset(t, disk, base)
		check(t, disk.MkdirAll(path.Join(logDir, "inner")))
		writeFile(t, disk, path.Join(logDir, "inner", "file"), []byte("junk"))
		writeFile(t, disk, path.Join(logDir, "file"), []byte("junk"))
	}
}

func TestBaseFollowsTrimAndReportsDamage(t *testing.T) {
	disk := &pause{FS: vfs.NewMem(), ext: segmentExt}
	f := threeSegments(t, disk)
	disk.before = func() {
		_, err := f.Trim(Spent{Below: 5, Before: 99})
		check(t, err)
	}
	if base, err := f.Base(); err != nil || base.Tip != f.model[3].tip() || string(base.Snapshot) != snapshotOf(4) {
		t.Fatalf("base %+v, %v", base, err)
	}
	name := f.file(0, segmentExt)
	f.flip(name, snapshotAt)
	_, err := f.Base()
	wantLost(t, damageOf(t, err), name, span(5, 5))
	check(t, disk.Remove(name))
	_, err = f.Base()
	wantLost(t, damageOf(t, err), name, span(5, 10))
}

// refusing fails every Open.
type refusing struct {
	vfs.FS
	err error
}

func (r refusing) Open(string, vfs.Mode) (vfs.File, error) { return nil, r.err }

// oversized makes every file seem larger than a segment can be.
type oversized struct{ vfs.FS }

func (oversized) Size(string) (int64, error) { return 2 * maxFileBytes, nil }

// fussy refuses every entry.
type fussy struct{ recorder }

func (*fussy) Replay(*Entry) error { return fs.ErrInvalid }

func TestOnlyDamageIsUnreadable(t *testing.T) {
	disk := threeSegments(t, vfs.NewMem()).fs
	_, err := Open(oversized{disk}, logDir, Options{}, new(recorder))
	wantErr(t, err, ErrUnreadable)
	for _, cause := range []error{syscall.ENOSPC, syscall.EMFILE, syscall.EACCES, syscall.EIO} {
		if _, err := Open(refusing{disk, cause}, logDir, Options{}, new(recorder)); !errors.Is(err, cause) || errors.Is(err, ErrUnreadable) {
			t.Errorf("%v gave %v", cause, err)
		}
	}
	if _, err := Open(disk, logDir, Options{}, new(fussy)); err == nil || errors.Is(err, ErrUnreadable) {
		t.Errorf("a refused entry gave %v", err)
	}
}
