package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
)

// maxLineBytes is the most that any broker can be set to accept.
const maxLineBytes = 256 << 20

// readEvents calls send for each line of r that is not blank. The body is valid
// only during the call.
func readEvents(r io.Reader, send func(line int, order string, body []byte) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	line := 1
	for ; lines.Scan(); line++ {
		body := lines.Bytes()
		if line == 1 {
			body = bytes.TrimPrefix(body, []byte("\ufeff"))
		}
		if body = bytes.TrimSpace(body); len(body) == 0 {
			continue
		}
		order, err := orderID(body)
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if err := send(line, order, body); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("line %d: %w", line, err)
	}
	return nil
}

// orderID keeps a number as it is written, so that a long one loses no digits.
func orderID(body []byte) (string, error) {
	if !bytes.HasPrefix(body, []byte("{")) {
		return "", errors.New("not a JSON object")
	}
	var fields struct {
		ID json.RawMessage `json:"order_id"`
	}
	if err := json.Unmarshal(body, &fields); err != nil {
		return "", fmt.Errorf("not a JSON object: %w", err)
	}
	var text string
	if json.Unmarshal(fields.ID, &text) == nil && text != "" {
		return text, nil
	}
	var number json.Number
	if json.Unmarshal(fields.ID, &number) == nil && number != "" {
		return number.String(), nil
	}
	return "", errors.New("order_id must be a number, or a string that is not empty")
}

// generate writes n events, mixing the steps of many orders.
func generate(w io.Writer, n int, seed uint64) error {
	steps := [...]string{"created", "paid", "packed", "shipped", "delivered"}
	type order struct{ id, step int }
	open := make([]order, min(n/len(steps)+1, 1000))
	rng, out, last := rand.New(rand.NewPCG(seed, 0)), bufio.NewWriter(w), 1000
	for range n {
		o := &open[rng.IntN(len(open))]
		if o.step == 0 {
			last++
			o.id = last
		}
		if _, err := fmt.Fprintf(out, `{"order_id":"A-%d","event":%q}`+"\n", o.id, steps[o.step]); err != nil {
			return err
		}
		o.step = (o.step + 1) % len(steps)
	}
	return out.Flush()
}
