package wire

import (
	"encoding/binary"
	"fmt"

	"example.com/strand/internal/message"
)

// ReceiptBytes is the size of a receipt:
//
//	"OK" | u64 id | u64 trace id | u64 position | u32 size
const ReceiptBytes = 30

// AppendReceipt appends the data of the response that carries r.
func AppendReceipt(dst []byte, r message.Receipt, trace message.TraceID) []byte {
	dst = AppendID(append(dst, OK...), r.ID, trace)
	dst = binary.BigEndian.AppendUint64(dst, uint64(r.Position))
	return binary.BigEndian.AppendUint32(dst, r.Size)
}

// ParseReceipt reads the data of a response as a receipt.
func ParseReceipt(data []byte) (message.Receipt, error) {
	if len(data) != ReceiptBytes || string(data[:2]) != OK {
		return message.Receipt{}, fmt.Errorf("%w: %.40q is not a receipt", ErrMalformed, data)
	}
	return message.Receipt{
		ID:       message.ID(binary.BigEndian.Uint64(data[2:])),
		Position: message.Position(binary.BigEndian.Uint64(data[18:])),
		Size:     binary.BigEndian.Uint32(data[26:]),
	}, nil
}

// IDBytes is the size of a message id in a frame, FIN, REQ or TOUCH.
const IDBytes = 16

// AppendID appends a message id in the binary form, which all but classic
// connections use.
func AppendID(dst []byte, id message.ID, trace message.TraceID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(id)), uint64(trace))
}
