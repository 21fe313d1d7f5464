package datadir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/vfs"
)

// IdentityFile says whose a folder is.
const IdentityFile = "identity"

const (
	identityVersion  = 1
	maxIdentityBytes = 4 << 10
)

// Identity is zero in a new folder.
type Identity struct {
	// Node is an nsqd's id. An nsqlookupd's is in its Raft log, so that it cannot outlast its votes.
	Node catalog.NodeID `json:"node_id,omitzero"`
	// Cluster is zero until the program has joined one.
	Cluster catalog.ClusterID `json:"cluster_id,omitzero"`
	// Catalog is how far an nsqd has seen its cluster's catalog come.
	Catalog catalog.Mark `json:"catalog,omitzero"`
}

type identityFile struct {
	Version int     `json:"version"`
	Program Program `json:"program"` // absent means nsqd
	Identity
}

func (f *Folder) load() error {
	file, err := f.Disk.Open(IdentityFile, vfs.Read)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, maxIdentityBytes))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	var id identityFile
	err = json.Unmarshal(data, &id)
	switch owner := cmp.Or(id.Program, Nsqd); {
	case id.Version != 0 && id.Version != identityVersion:
		return fmt.Errorf("%s has format version %d, and this version of Strand reads only %d", IdentityFile, id.Version, identityVersion)
	case err != nil:
		return fmt.Errorf("%s is damaged: %w", IdentityFile, err)
	case id.Version == 0 || owner == Nsqd && id.Node == 0:
		return fmt.Errorf("%s is damaged: it lacks a version or a node id", IdentityFile)
	case owner != f.program:
		return fmt.Errorf("the folder belongs to an %.40s: give %s a folder of its own", owner, f.program)
	}
	f.Identity = id.Identity
	return nil
}

// Save replaces the identity file. A crash leaves the old one or the new.
func (f *Folder) Save(id Identity) error {
	data, err := json.Marshal(identityFile{identityVersion, f.program, id})
	if err != nil {
		return err
	}
	const unfinished = IdentityFile + ".tmp"
	file, err := f.Disk.Open(unfinished, vfs.Create)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(append(data, '\n'), 0)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := f.Disk.Rename(unfinished, IdentityFile); err != nil {
		return err
	}
	f.Identity = id
	return f.Disk.SyncDir(".")
}
