package node

import (
	"errors"
	"fmt"
	"io/fs"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/datadir"
	"example.com/strand/internal/vfs"
)

// A data folder holds:
//
//	identity   the format version, the node's id and its cluster's
//	catalog/   the controller's files
//	topics/    the partitions
//	reserve    space to give up when the disk fills
const (
	identityFile = datadir.IdentityFile
	catalogDir   = "catalog"
	catalogLog   = catalogDir + "/" + controller.LogFile
)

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
