package segment

import (
	"errors"
	"fmt"

	"example.com/strand/internal/message"
)

var (
	// ErrNoSpace means that nothing was stored, and that a later try may succeed.
	ErrNoSpace = errors.New("no room for the log")
	// ErrFailed means that the log takes no more writes. It can still be read.
	ErrFailed = errors.New("log has stopped taking writes")
	// ErrTrimmed means that the messages asked for have been deleted.
	ErrTrimmed = errors.New("offset is older than the oldest message kept")
	// ErrUnreadable means that a log's files are too damaged to open, and that
	// trying again cannot help.
	ErrUnreadable = errors.New("log is unreadable")
)

// Damage is stored bytes that are wrong or gone.
type Damage struct {
	File     string
	From, To int64         // bytes in File; equal if what follows them is missing
	Offsets  message.Range // the messages lost; may be empty
}

func (d *Damage) Error() string {
	where := fmt.Sprintf("%s is damaged between bytes %d and %d", d.File, d.From, d.To)
	if d.From == d.To {
		where = fmt.Sprintf("%s is cut short at byte %d, or a segment file is missing there", d.File, d.From)
	}
	if d.Offsets.Start == d.Offsets.End {
		return fmt.Sprintf("%s, before offset %d: no message is lost", where, d.Offsets.Start)
	}
	return fmt.Sprintf("%s: messages at offsets %d to %d are lost", where, d.Offsets.Start, d.Offsets.End-1)
}
