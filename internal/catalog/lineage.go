package catalog

import "slices"

// keptTerms bounds the lineage. A node that has missed more terms is taken on trust.
const keptTerms = 1000

// TermToken names one spell of one controller's leadership. It is random,
// because controllers that are restored from a backup use their numbers again.
type TermToken uint64

// Mark is a point in a catalog's history. The zero Mark comes before all others.
type Mark struct {
	Term     TermToken `json:"term"`
	Revision Revision  `json:"revision"`
}

// BeginTerm is the first command of each leader of a cluster's controllers. It
// also does what Found does.
type BeginTerm struct {
	Cluster ClusterID `json:"cluster"`
	Term    TermToken `json:"term"`
}

func (BeginTerm) op() string { return "begin_term" }

func (c BeginTerm) apply(s *tables) error {
	if c.Term != s.mark().Term {
		s.terms = append(s.terms, Mark{c.Term, s.revision + 1})
		s.terms = s.terms[max(0, len(s.terms)-keptTerms):]
	}
	return Found{c.Cluster}.apply(s)
}

// Mark returns the point that this copy of the catalog has reached.
func (s *State) Mark() Mark {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mark()
}

func (s *tables) mark() Mark {
	if len(s.terms) == 0 {
		return Mark{Revision: s.revision}
	}
	return Mark{s.terms[len(s.terms)-1].Term, s.revision}
}

// DescendsFrom reports whether the catalog has passed through m. If not, it may
// hand out topic ids and epochs that have been used before.
func (s *State) DescendsFrom(m Mark) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	// Revision m.Revision was made in the last term to have begun by then.
	next := slices.IndexFunc(s.terms, func(first Mark) bool { return first.Revision > m.Revision })
	switch next {
	case 0:
		return true
	case -1:
		return m.Term == s.mark().Term && m.Revision <= s.revision
	}
	return m.Term == s.terms[next-1].Term
}
