package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/vfs"
)

// A data folder holds:
//
//	identity   the format version and the node's id
//	catalog/   the controller's files
//	topics/    the partitions
//	reserve    space to give up when the disk fills
const (
	identityFile = "identity"
	catalogDir   = "catalog"
	catalogLog   = catalogDir + "/" + controller.LogFile
)

// lockFolder makes the data folder if need be, and holds it until the file is
// closed or the process ends. It locks the folder itself, so that a process
// which is refused has written nothing.
func lockFolder(dir string) (*os.File, error) {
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
		err = errors.New("the folder is in use by another nsqd")
	} else if err != nil {
		err = fmt.Errorf("cannot lock the folder: %w", err)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// checkWhole refuses a folder that has lost a part which was written before
// others that it still has. A new catalog would hand out the ids of the topics
// that are there, and so mix their messages into other topics.
func checkWhole(fsys vfs.FS) error {
	for _, part := range []struct{ file, before string }{
		{identityFile, broker.TopicsDir},
		{identityFile, catalogDir},
		{catalogLog, broker.TopicsDir},
	} {
		later, err := fsys.List(part.before)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if len(later) == 0 {
			continue
		}
		if _, err := fsys.Size(part.file); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is missing although %s/ holds data: restore it, or start on an empty folder",
				part.file, part.before)
		} else if err != nil {
			return err
		}
	}
	return nil
}
