package broker

import (
	"context"
	"fmt"
	"math"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// carryOut does a task whose partitions have settled, or moved.
func (t *Topic) carryOut(ctx context.Context, task admin.Task, moved []message.Partition) (admin.Report, error) {
	var do job
	switch task.Verb {
	case admin.Empty.Name:
		do = atEach(admin.Empty, site.empty)
	case admin.EmptyChannel.Name:
		do = atEach(admin.EmptyChannel, site.emptyChannel)
	case admin.SkipDamaged.Name:
		do = atEach(admin.SkipDamaged, site.skipDamaged)
	case admin.Measure.Name:
		do = atEach(admin.Measure, site.usage)
	case admin.Seek.Name:
		do = atEach(admin.Seek, site.seek)
	case admin.Read.Name:
		do = atEach(admin.Read, site.read)
	case admin.List.Name:
		do = atEach(admin.List, site.list)
	case admin.Get.Name:
		do = atEach(admin.Get, site.get)
	case admin.Sift.Name:
		do = atEach(admin.Sift, site.sift)
	case admin.Steer.Name:
		do = atEach(admin.Steer, site.steer)
	case admin.Ends.Name:
		do = atEach(admin.Ends, site.ends)
	case admin.SiftDead.Name:
		do = atEach(admin.SiftDead, site.siftDead)
	case admin.Dispose.Name:
		do = atEach(admin.Dispose, site.dispose)
	default:
		return admin.Report{}, fmt.Errorf("the task %.40q is unknown to this version of Strand", task.Verb)
	}
	return do(ctx, t, task, moved)
}

func (s site) empty(ctx context.Context, none admin.None) (admin.None, error) {
	return none, s.commit(ctx, s.Empty)
}

func (s site) emptyChannel(ctx context.Context, id catalog.ChannelID) (admin.None, error) {
	return admin.None{}, s.commit(ctx, func(done Confirmer) { s.EmptyChannel(id, done) })
}

func (s site) skipDamaged(ctx context.Context, id catalog.ChannelID) (found bool, err error) {
	err = s.commit(ctx, func(done Confirmer) { found = s.SkipDamaged(id, done) })
	return found, err
}

func (s site) usage(_ context.Context, id catalog.ChannelID) (*admin.Usage, error) {
	stats := s.Stats().Channels[id]
	return &admin.Usage{Consumers: stats.Consumers, Unused: stats.Unused, Awaited: stats.Awaited}, nil
}

func (s site) seek(ctx context.Context, m admin.Move) (admin.None, error) {
	to, err := s.locate(m.To)
	if err != nil {
		return admin.None{}, err
	}
	return admin.None{}, s.commit(ctx, func(done Confirmer) { s.Seek(m.Channel, to, done) })
}

// locate returns the offset that at stands for. The oldest, which is also where no start
// leads, and the end lie outside the log, so that they take in the delayed index.
func (s site) locate(at message.Start) (message.Offset, error) {
	kept := s.Extent()
	switch at.Kind {
	case message.StartEnd:
		return math.MaxUint64, nil
	case message.StartTime:
		return s.OffsetAt(at.Value)
	case message.StartOffset:
		return message.Offset(at.Value), within("offset", at.Value, kept.Start, kept.End)
	case message.StartPosition:
		end := message.Position(s.Stats().Bytes)
		first := end
		if oldest, err := s.Read(kept.Start, 1); err != nil {
			return 0, err
		} else if len(oldest) > 0 {
			first = oldest[0].Position
		}
		if err := within("position", at.Value, first, end); err != nil {
			return 0, err
		}
		return s.OffsetOf(message.Position(at.Value))
	}
	return 0, nil
}

func within[N ~uint64](what string, n int64, first, end N) error {
	if n < 0 || N(n) < first || N(n) > end {
		return fmt.Errorf("%w: %s %d is outside what is kept, which runs from %d to the end at %d", message.ErrStart, what, n, first, end)
	}
	return nil
}
