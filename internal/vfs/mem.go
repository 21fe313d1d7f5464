package vfs

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// memSpace is more than any machine has, yet safe to do arithmetic on.
const memSpace = 1 << 50

// Mem is a file system in memory. It sets no limit on its size.
type Mem struct {
	mu   sync.Mutex
	root memNode
}

// memNode is a folder or a file.
type memNode struct {
	children map[string]*memNode
	file     *memData
}

// NewMem returns an empty file system.
func NewMem() *Mem { return &Mem{root: memNode{children: map[string]*memNode{}}} }

// find returns the folder that holds name, and the node there, if any.
func (m *Mem) find(name string) (parent, node *memNode, err error) {
	name = path.Clean(name)
	if !fs.ValidPath(name) {
		return nil, nil, fs.ErrInvalid
	}
	node = &m.root
	if name == "." {
		return nil, node, nil
	}
	for part := range strings.SplitSeq(name, "/") {
		if node == nil {
			return nil, nil, syscall.ENOENT
		}
		if node.file != nil {
			return nil, nil, syscall.ENOTDIR
		}
		parent, node = node, node.children[part]
	}
	return parent, node, nil
}

// at calls use, under the lock, with what find returns.
func (m *Mem) at(op, name string, use func(parent, node *memNode) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	parent, node, err := m.find(name)
	if err == nil {
		err = use(parent, node)
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

func (n *memNode) checkFile() error {
	switch {
	case n == nil:
		return syscall.ENOENT
	case n.file == nil:
		return syscall.EISDIR
	}
	return nil
}

func (n *memNode) checkDir() error {
	switch {
	case n == nil:
		return syscall.ENOENT
	case n.file != nil:
		return syscall.ENOTDIR
	}
	return nil
}

// Open implements FS.
func (m *Mem) Open(name string, mode Mode) (f File, err error) {
	err = m.at("open", name, func(parent, node *memNode) error {
		if node == nil && mode == Create {
			node = &memNode{file: new(memData)}
			parent.children[path.Base(name)] = node
		}
		if err := node.checkFile(); err != nil {
			return err
		}
		f = &memFile{data: node.file, writable: mode != Read}
		if mode == Create {
			return f.Truncate(0)
		}
		return nil
	})
	return f, err
}

// Size implements FS.
func (m *Mem) Size(name string) (size int64, err error) {
	err = m.at("stat", name, func(_, node *memNode) error {
		if err := node.checkFile(); err != nil {
			return err
		}
		size = node.file.length()
		return nil
	})
	return size, err
}

// Rename implements FS.
func (m *Mem) Rename(from, to string) error {
	return m.at("rename", from, func(parent, node *memNode) error {
		if err := node.checkFile(); err != nil {
			return err
		}
		switch toParent, old, err := m.find(to); {
		case err != nil:
			return err
		case toParent != parent:
			return syscall.EXDEV
		case old != nil && old.file == nil:
			return syscall.EISDIR
		}
		delete(parent.children, path.Base(from))
		parent.children[path.Base(to)] = node
		return nil
	})
}

// Remove implements FS.
func (m *Mem) Remove(name string) error { return m.remove(name, false) }

// RemoveAll implements FS.
func (m *Mem) RemoveAll(dir string) error {
	if err := m.remove(dir, true); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (m *Mem) remove(name string, all bool) error {
	return m.at("remove", name, func(parent, node *memNode) error {
		switch {
		case node == nil:
			return syscall.ENOENT
		case parent == nil:
			return syscall.EINVAL
		case len(node.children) > 0 && !all:
			return syscall.ENOTEMPTY
		}
		delete(parent.children, path.Base(name))
		return nil
	})
}

// Reserve implements FS.
func (m *Mem) Reserve(name string, bytes int64) error { return Reserve(m, name, bytes) }

// List implements FS.
func (m *Mem) List(dir string) (names []string, err error) {
	err = m.at("list", dir, func(_, node *memNode) error {
		if err := node.checkDir(); err != nil {
			return err
		}
		names = slices.Sorted(maps.Keys(node.children))
		return nil
	})
	return names, err
}

// SyncDir implements FS.
func (m *Mem) SyncDir(dir string) error {
	return m.at("sync", dir, func(_, node *memNode) error { return node.checkDir() })
}

// MkdirAll implements FS.
func (m *Mem) MkdirAll(dir string) error {
	if dir = path.Clean(dir); dir != path.Dir(dir) {
		if err := m.MkdirAll(path.Dir(dir)); err != nil {
			return err
		}
	}
	return m.at("mkdir", dir, func(parent, node *memNode) error {
		if node != nil {
			return node.checkDir()
		}
		parent.children[path.Base(dir)] = &memNode{children: map[string]*memNode{}}
		return nil
	})
}

// Space implements FS.
func (m *Mem) Space() (Space, error) { return Space{Free: memSpace, Total: memSpace}, nil }
