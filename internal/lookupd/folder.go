package lookupd

import (
	"errors"
	"fmt"
	"io/fs"

	"example.com/strand/internal/datadir"
)

// A data folder holds:
//
//	identity                  the format version, the program and the cluster's id
//	catalog/                  the controller's files
//	catalog.damaged-<time>/   such files that were set aside; nothing reads them
const catalogDir = "catalog"

// claim marks a new folder as an nsqlookupd's. A catalog with no identity may be an nsqd's.
func claim(f *datadir.Folder) error {
	if _, err := f.Disk.Size(datadir.IdentityFile); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	files, err := f.Disk.List(catalogDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(files) > 0 {
		return fmt.Errorf("%s is missing although %s/ holds data: restore it, or start on an empty folder", datadir.IdentityFile, catalogDir)
	}
	return f.Save(datadir.Identity{})
}
