package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
)

const (
	kindQuestion = FirstKind + iota
	kindAnswer
)

var errAnswered = errors.New("answered")

// Ask puts one question, as JSON, on a connection of its own with Purpose
// Call. It waits for the answer until ctx ends or the other side falls silent.
func Ask[Q, A any](ctx context.Context, dial Dialer, address string, hello Hello, question Q) (A, error) {
	var answer, none A
	body, err := json.Marshal(question)
	if err != nil {
		return none, fmt.Errorf("encode question: %w", err)
	}
	hello.Purpose = Call
	socket, _, err := Greet(ctx, dial, address, hello)
	if err != nil {
		return none, err
	}
	c := NewConn(socket)
	defer context.AfterFunc(ctx, func() { c.abort(ctx.Err()) })()
	c.Send(kindQuestion, body) // Run reports a failure
	err = c.Run(func(kind Kind, payload []byte) error {
		if kind != kindAnswer {
			return fmt.Errorf("a frame of kind %d in place of an answer", kind)
		}
		if err := json.Unmarshal(payload, &answer); err != nil {
			return fmt.Errorf("decode answer: %s", printable(err.Error()))
		}
		c.abort(errAnswered)
		return nil
	})
	if !errors.Is(err, errAnswered) {
		return none, fmt.Errorf("ask %s: %w", address, err)
	}
	return answer, nil
}

// Answer is the other side of Ask, after Welcome. The context that it gives
// to answer ends with ctx, or when the asker goes, and what answer returns
// after that is not sent. It closes conn.
func Answer[Q, A any](ctx context.Context, conn net.Conn, answer func(context.Context, Q) A) error {
	c := NewConn(conn)
	defer context.AfterFunc(ctx, func() { c.dismiss(ctx.Err()) })()
	wanted, cancel := context.WithCancel(ctx)
	var (
		answering       sync.WaitGroup
		asked, answered bool
	)
	// The asker closes first, so a long answer has all the time that it needs.
	err := c.Run(func(kind Kind, payload []byte) error {
		if kind != kindQuestion || asked {
			return fmt.Errorf("a call carries one question, and no further frame of kind %d", kind)
		}
		asked = true
		var question Q
		if err := json.Unmarshal(payload, &question); err != nil {
			return fmt.Errorf("decode question: %s", printable(err.Error()))
		}
		answering.Go(func() {
			result := answer(wanted, question)
			if wanted.Err() != nil {
				return // it may have been cut short
			}
			body, err := json.Marshal(result)
			if err != nil {
				c.dismiss(fmt.Errorf("encode answer: %w", err))
				return
			}
			answered = c.Send(kindAnswer, body)
		})
		return nil
	})
	cancel()
	answering.Wait()
	if answered && errors.Is(err, errGone) {
		return nil
	}
	return err
}
