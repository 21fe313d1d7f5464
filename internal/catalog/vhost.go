package catalog

import (
	"cmp"
	"fmt"

	"example.com/strand/internal/message"
)

// Vhost is a namespace and its limits. Zero is no limit. Lowering one takes nothing away.
type Vhost struct {
	Name           message.Vhost `json:"name"`
	MaxTopics      int           `json:"max_topics,omitzero"`
	MaxConnections int           `json:"max_connections,omitzero"` // on each node
}

func (v Vhost) check() error {
	if err := message.CheckVhost(v.Name); err != nil {
		return fmt.Errorf("%w: vhost %w", ErrInvalid, err)
	}
	switch {
	case v.MaxTopics < 0:
		return fmt.Errorf("%w: max_topics cannot be negative (%d); 0 is no limit", ErrInvalid, v.MaxTopics)
	case v.MaxConnections < 0:
		return fmt.Errorf("%w: max_connections cannot be negative (%d); 0 is no limit", ErrInvalid, v.MaxConnections)
	}
	return nil
}

// CreateVhost makes a vhost. It fails with ErrVhostExists if there is one with other limits.
type CreateVhost Vhost

func (CreateVhost) op() string { return "create_vhost" }

func (c CreateVhost) apply(s *tables) error {
	v := Vhost(c)
	if err := v.check(); err != nil {
		return err
	}
	switch old, exists := s.access.vhosts[v.Name]; {
	case old == v:
		return nil
	case exists:
		return fmt.Errorf("%w: %q, with max_topics %d and max_connections %d", ErrVhostExists, v.Name, old.MaxTopics, old.MaxConnections)
	case len(s.access.vhosts) >= s.limits.vhosts:
		return errLimit("a cluster", s.limits.vhosts, "vhosts")
	}
	s.draftAccess().vhosts[v.Name] = v
	return nil
}

// UpdateVhost changes those of a vhost's limits that it names.
type UpdateVhost struct {
	Name           message.Vhost `json:"name"`
	MaxTopics      *int          `json:"max_topics,omitzero"`
	MaxConnections *int          `json:"max_connections,omitzero"`
}

func (UpdateVhost) op() string { return "update_vhost" }

func (c UpdateVhost) apply(s *tables) error {
	v, err := s.access.Vhost(c.Name)
	v.MaxTopics, v.MaxConnections = *cmp.Or(c.MaxTopics, &v.MaxTopics), *cmp.Or(c.MaxConnections, &v.MaxConnections)
	if err = cmp.Or(err, v.check()); err == nil {
		s.draftAccess().vhosts[v.Name] = v
	}
	return err
}

// DeleteVhost removes a vhost and every permission in it, or fails with ErrVhostInUse.
type DeleteVhost struct {
	Name message.Vhost `json:"name"`
}

func (DeleteVhost) op() string { return "delete_vhost" }

func (c DeleteVhost) apply(s *tables) error {
	switch _, err := s.access.Vhost(c.Name); {
	case err != nil:
		return err
	case c.Name == message.DefaultVhost:
		return fmt.Errorf("%w: the default vhost %q cannot be deleted", ErrInvalid, c.Name)
	case s.tally.topics[c.Name] > 0:
		return fmt.Errorf("%w: %q has %d, which must be deleted first", ErrVhostInUse, c.Name, s.tally.topics[c.Name])
	}
	old, a := s.access, s.draftAccess()
	delete(a.vhosts, c.Name)
	for _, acc := range old.accounts {
		if _, has := acc.Permissions[c.Name]; has {
			a.put(acc.outside(c.Name))
		}
	}
	return nil
}
