package catalog

import "testing"

func TestRestoredCatalogDescendsOnlyFromWhatItsBackupHeld(t *testing.T) {
	s := New()
	var marks []Mark
	var backups []string
	for _, cmd := range []Command{Batch{}, BeginTerm{7, 1}, start(1), start(2), BeginTerm{8, 2}, BeginTerm{8, 2}, BeginTerm{9, 3}, start(3)} {
		marks, backups = append(marks, apply(t, s, cmd).Mark()), append(backups, dump(t, s))
	}
	equal(t, s.Cluster(), 7)
	equal(t, len(s.terms), 3)

	for taken, backup := range backups {
		restored := New()
		equal(t, restored.Restore([]byte(backup)), nil)
		for range 2 * len(marks) { // until its revision has overtaken them all
			equal(t, restored.DescendsFrom(Mark{}), true)
			for i, m := range marks {
				if got := restored.DescendsFrom(m); got != (i <= taken) {
					t.Fatalf("restored to %v and now at %v, DescendsFrom(%v) is %v", marks[taken], restored.Mark(), m, got)
				}
			}
			apply(t, restored, BeginTerm{7, 4})
		}
	}
}

func TestLineageIsBounded(t *testing.T) {
	s := apply(t, New(), BeginTerm{7, 1})
	oldest := s.Mark()
	for i := range TermToken(keptTerms) {
		apply(t, s, BeginTerm{7, 2 + i})
	}
	equal(t, len(s.terms), keptTerms)
	equal(t, s.DescendsFrom(oldest), true)
	equal(t, s.DescendsFrom(Mark{oldest.Term, oldest.Revision + 1}), false)
}
