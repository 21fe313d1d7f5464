package trace

import (
	"fmt"
	"os"
	"sync/atomic"
)

const (
	// filesKept is about how many files share MaxBytes, so a rotation forgets that fraction of the log.
	filesKept = 32
	// slackBytes is more than a file can pass its size by: a line, two heads and an index record.
	slackBytes = 16 << 10
)

// writer turns events into files. All but its counters belong to one goroutine.
type writer struct {
	written atomic.Uint64
	losses  losses

	dir                 string
	maxBytes, fileBytes int64
	admit               func(bytes int) error
	encoder             encoder

	file   *openFile // nil until there is something to write
	block  *block    // covers the file's lines that are not yet indexed, and those waiting
	lines  []byte    // waiting to be written
	events uint64    // in lines
}

func newWriter(config *Config) *writer {
	return &writer{
		losses:    losses{logger: config.Logger, warning: "cannot write the trace log"},
		dir:       config.Dir,
		maxBytes:  config.MaxBytes,
		fileBytes: config.MaxBytes / filesKept,
		admit:     config.Admit,
		encoder:   encoder{node: config.Node},
		block:     newBlock(),
	}
}

func (w *writer) write(events []Event) {
	for i := range events {
		e := &events[i]
		w.lines = w.encoder.appendLine(w.lines, e)
		w.events += e.messages()
		w.block.add(e)

		inBlock, inFile := int64(len(w.lines)), int64(len(w.lines))
		if f := w.file; f != nil {
			inBlock += f.lines.size - f.indexed
			inFile += f.lines.size + f.index.size
		}
		if inFile >= w.fileBytes {
			w.closeFile()
		} else if inBlock >= blockBytes || w.block.keys >= blockKeys {
			w.endBlock()
		}
	}
}

// flush writes the waiting lines, or drops them.
func (w *writer) flush() {
	if len(w.lines) == 0 {
		return
	}
	if err := w.store(); err == nil {
		w.file.events += w.events
		w.written.Add(w.events)
	} else {
		w.losses.add(w.events, err)
	}
	w.lines, w.events = w.lines[:0], 0
}

func (w *writer) store() error {
	if w.admit != nil {
		if err := w.admit(len(w.lines)); err != nil {
			return err
		}
	}
	if err := w.ensureFile(); err != nil {
		return err
	}
	return w.file.lines.append(w.lines)
}

func (w *writer) ensureFile() error {
	if f := w.file; f != nil {
		if f.intact() {
			return nil
		}
		w.losses.add(f.events, fmt.Errorf("%s was deleted or changed", f.lines.file.Name()))
		w.warn(f.close())
		w.file = nil
	}
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return err
	}
	next, err := prune(w.dir, w.maxBytes-w.fileBytes-slackBytes)
	if err != nil {
		return err
	}
	w.file, err = createFile(w.dir, next)
	return err
}

func (w *writer) endBlock() {
	w.flush()
	if w.file != nil {
		w.warn(w.file.endBlock(w.block))
	}
	w.block.reset()
}

func (w *writer) closeFile() {
	w.endBlock()
	if w.file != nil {
		w.warn(w.file.close())
		w.file = nil
	}
}

// warn reports an error that lost no events.
func (w *writer) warn(err error) {
	if err != nil {
		w.losses.add(0, err)
	}
}
