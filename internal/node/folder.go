package node

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/controller"
	"example.com/strand/internal/datadir"
)

// A data folder holds:
//
//	identity   the format version, the node's id, its cluster's, and how far it has seen the catalog come
//	catalog/   a standalone node's controller
//	topics/    the partitions
//	trace/     the trace log
//	reserve    space to give up when the disk fills
const (
	identityFile = datadir.IdentityFile
	catalogDir   = "catalog"
	traceDir     = "trace"
	catalogLog   = catalogDir + "/" + controller.LogFile
)

// checkFolder refuses a folder that is not for this kind of node, or has lost a
// part which was written before others that it still has. Another catalog would
// hand out the ids of the topics that are there, and so mix their messages into
// other topics.
func checkFolder(f *datadir.Folder, clustered bool) error {
	topics, err1 := f.Disk.List(broker.TopicsDir)
	own, err2 := f.Disk.List(catalogDir)
	for _, err := range []error{err1, err2} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	missing := func(file, dir string) error {
		return fmt.Errorf("%s is missing although %s/ holds data: restore it, or start on an empty folder", file, dir)
	}
	switch id := f.Identity; {
	case id.Node == 0 && len(topics) > 0:
		return missing(identityFile, broker.TopicsDir)
	case id.Node == 0 && len(own) > 0:
		return missing(identityFile, catalogDir)
	case id.Cluster != 0 && !clustered:
		return fmt.Errorf("the folder belongs to a node of cluster %d: give --lookupd-tcp-address, or start on an empty folder", id.Cluster)
	case id.Cluster == 0 && clustered && len(own)+len(topics) > 0:
		return errors.New("the folder belongs to a standalone node, which is a cluster of its own: " +
			"leave out --lookupd-tcp-address, or join with an empty folder")
	case !clustered && len(topics) > 0 && !slices.Contains(own, controller.LogFile):
		return missing(catalogLog, broker.TopicsDir)
	}
	return nil
}

// warnOfNSQData is for a config file that still names the folder of the nsqd that it was written for.
func warnOfNSQData(path string, logger *slog.Logger) {
	if found, _ := fs.Glob(os.DirFS(path), "nsqd*.dat"); len(found) > 0 { // the pattern is sound
		logger.Warn("the data folder has another NSQ's files, whose topics and messages are not read: drain them with that nsqd", "file", found[0])
	}
}
