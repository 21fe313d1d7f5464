package catalog

import "encoding/json"

// Batch is commands that share one log entry. Each succeeds or fails by itself,
// and nobody is told which.
type Batch struct {
	Commands commands `json:"commands"`
}

func (Batch) op() string { return "batch" }

func (c Batch) apply(s *tables) error {
	for _, cmd := range c.Commands {
		_ = cmd.apply(s)
	}
	return nil
}

type commands []Command

// MarshalJSON lists the commands as Encode has them.
func (cs commands) MarshalJSON() (_ []byte, err error) {
	encoded := make([]json.RawMessage, len(cs))
	for i, c := range cs {
		if encoded[i], err = Encode(c); err != nil {
			return nil, err
		}
	}
	return json.Marshal(encoded)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (cs *commands) UnmarshalJSON(data []byte) error {
	var encoded []json.RawMessage
	if err := json.Unmarshal(data, &encoded); err != nil {
		return err
	}
	for _, e := range encoded {
		c, err := Decode(e)
		if err != nil {
			return err
		}
		*cs = append(*cs, c)
	}
	return nil
}
