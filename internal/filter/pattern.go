package filter

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

// maxPatternSteps bounds a compiled pattern. Matching takes at most this many steps for each byte.
const maxPatternSteps = 1000

func compileRegexp(pattern string) (*regexp.Regexp, error) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("%s at %.40q", fault.Code, fault.Expr) // its own text is not quoted
	} else if err != nil {
		return nil, err
	}
	if program, err := syntax.Compile(tree.Simplify()); err != nil {
		return nil, err
	} else if len(program.Inst) > maxPatternSteps {
		return nil, fmt.Errorf("it compiles to %d steps, and the limit is %d", len(program.Inst), maxPatternSteps)
	}
	return regexp.Compile(pattern)
}

// compileGlob takes * ? [a-z] [!a-z] {a,b} and \. It goes by way of a regexp,
// whose time is linear, where a glob matcher that backtracks can take years.
func compileGlob(glob string) (*regexp.Regexp, error) {
	var out strings.Builder
	var braces int
	var escaped, inClass bool
	var classStart int
	for i, r := range glob {
		switch {
		case escaped:
			fmt.Fprintf(&out, `\x{%x}`, r)
			escaped = false
		case r == '\\':
			escaped = true
		case inClass && r == '!' && i == classStart:
			out.WriteByte('^')
			classStart = -1
		case inClass && r == ']':
			if s := out.String(); strings.HasSuffix(s, "[") || strings.HasSuffix(s, "[^") {
				return nil, errors.New("a [] holds nothing")
			}
			out.WriteByte(']')
			inClass = false
		case inClass && r == '-':
			out.WriteByte('-')
		case inClass:
			fmt.Fprintf(&out, `\x{%x}`, r)
		case r == '[':
			out.WriteByte('[')
			inClass, classStart = true, i+1
		case r == '*':
			out.WriteString(".*")
		case r == '?':
			out.WriteByte('.')
		case r == '{':
			out.WriteString("(?:")
			braces++
		case r == ',' && braces > 0:
			out.WriteByte('|')
		case r == '}' && braces > 0:
			out.WriteByte(')')
			braces--
		default:
			out.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	switch {
	case escaped:
		return nil, errors.New("it ends in a backslash")
	case inClass:
		return nil, errors.New("a [ is not closed")
	case braces > 0:
		return nil, errors.New("a { is not closed")
	}
	return compileRegexp(`(?s)^` + out.String() + `$`)
}
