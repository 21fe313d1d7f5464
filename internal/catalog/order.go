package catalog

import (
	"fmt"
	"strings"
)

// Order says which of a channel's messages may be in flight together.
type Order uint8

// The orders, from the loosest to the strictest.
const (
	OrderNone      Order = iota // any
	OrderKey                    // one for each key
	OrderPartition              // one for each partition
)

var orderNames = [...]string{OrderNone: "none", OrderKey: "key", OrderPartition: "partition"}

// ParseOrder reads an order's name in any case. "false" is none and "true" is key.
func ParseOrder(text string) (Order, error) {
	switch strings.ToLower(text) {
	case "none", "false":
		return OrderNone, nil
	case "key", "true":
		return OrderKey, nil
	case "partition":
		return OrderPartition, nil
	}
	return 0, fmt.Errorf("%w: order %.40q is not one of false, none, true, key or partition", ErrInvalid, text)
}

func (o Order) check() error {
	if o > OrderPartition {
		return fmt.Errorf("%w: no order has the number %d", ErrInvalid, uint8(o))
	}
	return nil
}

func (o Order) String() string {
	if o.check() != nil {
		return fmt.Sprintf("Order(%d)", uint8(o))
	}
	return orderNames[o]
}

// MarshalText returns the order's name.
func (o Order) MarshalText() ([]byte, error) { return []byte(o.String()), o.check() }

// UnmarshalText reads what ParseOrder does.
func (o *Order) UnmarshalText(text []byte) (err error) {
	*o, err = ParseOrder(string(text))
	return err
}
