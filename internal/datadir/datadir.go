// Package datadir holds a program's data folder: its lock and its identity file.
package datadir

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"example.com/strand/internal/vfs"
)

// Program names the program that a folder belongs to.
type Program string

// The programs that keep data.
const (
	Nsqd       Program = "nsqd"
	Nsqlookupd Program = "nsqlookupd"
)

// Folder is a data folder that this process alone holds.
type Folder struct {
	Disk *vfs.Disk
	// Identity is as Open found it or Save left it.
	Identity Identity

	program Program
	lock    *os.File
}

// Open makes the folder if need be, and holds it until Close or the end of the
// process. It writes nothing in the folder, so one that is refused is untouched.
func Open(dir string, program Program) (_ *Folder, err error) {
	f := &Folder{program: program}
	if f.lock, err = lock(dir); err != nil {
		return nil, err
	}
	if f.Disk, err = vfs.OpenDisk(dir); err != nil {
		return nil, errors.Join(err, f.lock.Close())
	}
	if err := f.load(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close releases the folder.
func (f *Folder) Close() error { return errors.Join(f.Disk.Close(), f.lock.Close()) }

func lock(dir string) (*os.File, error) {
	if err := vfs.MakeFolder(dir); err != nil {
		return nil, fmt.Errorf("cannot create the folder: %w", err)
	}
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Access(dir, unix.W_OK); err != nil {
		err = fmt.Errorf("the folder is not writable: %w", err)
	} else if err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = errors.New("the folder is in use by another nsqd or nsqlookupd")
	} else if err != nil {
		err = fmt.Errorf("cannot lock the folder: %w", err)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
