package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/vfs"
)

const (
	identityVersion  = 1
	maxIdentityBytes = 4 << 10
	// maxNodeID keeps an id exact in tools that read JSON numbers as floats.
	maxNodeID = 1<<53 - 1
)

type identity struct {
	Version int            `json:"version"`
	NodeID  catalog.NodeID `json:"node_id"`
}

// readIdentity returns zero if the folder has none yet.
func readIdentity(fsys vfs.FS) (catalog.NodeID, error) {
	f, err := fsys.Open(identityFile, vfs.Read)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	data, err := io.ReadAll(io.NewSectionReader(f, 0, maxIdentityBytes))
	if err := errors.Join(err, f.Close()); err != nil {
		return 0, err
	}
	var id identity
	err = json.Unmarshal(data, &id)
	switch {
	case id.Version != 0 && id.Version != identityVersion:
		return 0, fmt.Errorf("%s has format version %d, and this version of Strand reads only %d", identityFile, id.Version, identityVersion)
	case err != nil:
		return 0, fmt.Errorf("%s is damaged: %w", identityFile, err)
	case id.Version == 0 || id.NodeID == 0:
		return 0, fmt.Errorf("%s is damaged: it lacks a version or a node id", identityFile)
	}
	return id.NodeID, nil
}

// createIdentity leaves a whole file or none.
func createIdentity(fsys vfs.FS) (catalog.NodeID, error) {
	id := identity{identityVersion, 1 + rand.N[catalog.NodeID](maxNodeID)}
	data, err := json.Marshal(id)
	if err != nil {
		return 0, err
	}
	const unfinished = identityFile + ".tmp"
	f, err := fsys.Open(unfinished, vfs.Create)
	if err != nil {
		return 0, err
	}
	_, err = f.WriteAt(append(data, '\n'), 0)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return 0, err
	}
	if err := fsys.Rename(unfinished, identityFile); err != nil {
		return 0, err
	}
	return id.NodeID, fsys.SyncDir(".")
}
