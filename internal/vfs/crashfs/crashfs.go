// Package crashfs is a file system for tests, which can lose power, fill up,
// and fail any operation. A vfs.Mem holds what programs see; beside it, this
// package notes what has not reached the disk yet.
package crashfs

import (
	"errors"
	"io/fs"
	"path"
	"sync"

	"example.com/strand/internal/vfs"
)

// OpKind is a kind of change.
type OpKind string

// The kinds of change.
const (
	OpCreate   OpKind = "create"
	OpWrite    OpKind = "write"
	OpSync     OpKind = "sync"
	OpTruncate OpKind = "truncate"
	OpRename   OpKind = "rename"
	OpRemove   OpKind = "remove"
	OpSyncDir  OpKind = "syncdir"
	OpMkdir    OpKind = "mkdir"
)

// Op is a change that is about to be made. A rename carries the new name, and
// an operation on an open file the name that it was opened by.
type Op struct {
	Kind OpKind
	Name string
}

const defaultCapacity = 1 << 40

// FS implements vfs.FS.
type FS struct {
	mu       sync.Mutex
	live     *vfs.Mem
	nodes    map[string]*node // of everything in live, by clean name
	hook     func(Op) error
	capacity int64
}

// New returns an empty file system of 1 TiB.
func New() *FS {
	return &FS{live: vfs.NewMem(), nodes: map[string]*node{".": newFolder()}, capacity: defaultCapacity}
}

// SetHook has hook called before every change; nil removes it. No lock is held,
// so the hook may block or call Crash. An error from it fails the change.
func (c *FS) SetHook(hook func(Op) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hook = hook
}

// SetCapacity limits the sum of the files' lengths. A write past it stores
// what fits and returns syscall.ENOSPC.
func (c *FS) SetCapacity(bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.capacity = bytes
}

// Space implements vfs.FS.
func (c *FS) Space() (vfs.Space, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return vfs.Space{Free: c.free(), Total: c.capacity}, nil
}

func (c *FS) free() int64 {
	free := c.capacity
	for _, n := range c.nodes {
		if n.file != nil {
			free -= n.file.size()
		}
	}
	return max(free, 0)
}

func (c *FS) ask(kind OpKind, name string) error {
	c.mu.Lock()
	hook := c.hook
	c.mu.Unlock()
	if hook == nil {
		return nil
	}
	if err := hook(Op{kind, name}); err != nil {
		return &fs.PathError{Op: string(kind), Path: name, Err: err}
	}
	return nil
}

// change runs apply under the lock, if the hook allows it.
func (c *FS) change(kind OpKind, name string, apply func() error) error {
	if err := c.ask(kind, name); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return apply()
}

// relink notes that n has moved between two names of a folder. One may be empty.
func (c *FS) relink(n *node, from, to string) {
	l, dir := link{node: n}, ""
	if from != "" {
		delete(c.nodes, from)
		dir, l.from = path.Split(from)
	}
	if to != "" {
		c.nodes[to] = n
		dir, l.to = path.Split(to)
	}
	parent := c.nodes[path.Clean(dir)]
	parent.unsynced = append(parent.unsynced, l)
}

// Open implements vfs.FS.
func (c *FS) Open(name string, mode vfs.Mode) (vfs.File, error) {
	name = path.Clean(name)
	if mode == vfs.Create {
		if err := c.change(OpCreate, name, func() error { return c.create(name) }); err != nil {
			return nil, err
		}
		mode = vfs.Write
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f, err := c.live.Open(name, mode)
	if err != nil {
		return nil, err
	}
	return &file{File: f, fs: c, name: name, state: c.nodes[name].file, direct: mode == vfs.Direct}, nil
}

func (c *FS) create(name string) error {
	if n := c.nodes[name]; n != nil && n.file != nil {
		return n.file.truncate(n.file.live, 0)
	}
	f, err := c.live.Open(name, vfs.Create)
	if err == nil {
		c.relink(&node{file: newContents(f)}, "", name)
	}
	return err
}

// Size implements vfs.FS.
func (c *FS) Size(name string) (int64, error) { return c.live.Size(name) }

// List implements vfs.FS.
func (c *FS) List(dir string) ([]string, error) { return c.live.List(dir) }

// Reserve implements vfs.FS.
func (c *FS) Reserve(name string, bytes int64) error { return vfs.Reserve(c, name, bytes) }

// Rename implements vfs.FS.
func (c *FS) Rename(from, to string) error {
	from, to = path.Clean(from), path.Clean(to)
	return c.change(OpRename, to, func() error {
		err := c.live.Rename(from, to)
		if err == nil {
			c.relink(c.nodes[from], from, to)
		}
		return err
	})
}

// Remove implements vfs.FS.
func (c *FS) Remove(name string) error {
	name = path.Clean(name)
	return c.change(OpRemove, name, func() error {
		err := c.live.Remove(name)
		if err == nil {
			c.relink(c.nodes[name], name, "")
		}
		return err
	})
}

// SyncDir implements vfs.FS.
func (c *FS) SyncDir(dir string) error {
	dir = path.Clean(dir)
	return c.change(OpSyncDir, dir, func() error {
		err := c.live.SyncDir(dir)
		if err == nil {
			c.nodes[dir].syncNames()
		}
		return err
	})
}

// MkdirAll implements vfs.FS, in steps that the power can fail between.
func (c *FS) MkdirAll(dir string) error {
	dir = path.Clean(dir)
	parent := path.Dir(dir)
	if dir == parent {
		return c.live.MkdirAll(dir)
	}
	if err := c.MkdirAll(parent); err != nil {
		return err
	}
	if _, err := c.List(dir); err != nil {
		if err := c.change(OpMkdir, dir, func() error { return c.mkdir(dir) }); err != nil {
			return err
		}
	}
	return c.SyncDir(parent)
}

func (c *FS) mkdir(dir string) error {
	if c.nodes[path.Dir(dir)] == nil {
		return &fs.PathError{Op: string(OpMkdir), Path: dir, Err: fs.ErrNotExist}
	}
	err := c.live.MkdirAll(dir)
	if err == nil && c.nodes[dir] == nil {
		c.relink(newFolder(), "", dir)
	}
	return err
}

// RemoveAll implements vfs.FS, in steps that the power can fail between.
func (c *FS) RemoveAll(dir string) error {
	err := c.removeTree(dir)
	if err == nil {
		err = c.SyncDir(path.Dir(path.Clean(dir)))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (c *FS) removeTree(name string) error {
	children, _ := c.List(name) // a file has none
	for _, child := range children {
		if err := c.removeTree(path.Join(name, child)); err != nil {
			return err
		}
	}
	if err := c.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
