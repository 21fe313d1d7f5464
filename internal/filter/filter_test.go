package filter

import (
	"encoding/json"
	"errors"
	"fmt"
	stdpath "path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/strand/internal/message"
)

func one(k kind, key, data string) string {
	text, _ := json.Marshal(spec{Kind: k, pair: pair{key, data}})
	return string(text)
}

func list(relation string, entries ...string) string {
	return `{"type":4,"filter_ext_key":"` + relation + `","filter_data_list":[` + strings.Join(entries, ",") + `]}`
}

func inverse(filter string) string { return `{"inverse":true,` + filter[1:] }

const aIs1, bIs2 = `{"filter_ext_key":"a","filter_data":"1"}`, `{"filter_ext_key":"b","filter_data":"2"}`

func mustParse(t rapid.TB, text string) *Filter {
	t.Helper()
	f, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return f
}

// matches has, for each filter, whether some headers pass it.
var matches = map[string]map[string]bool{
	one(kindEqual, "a", "1"): {
		`{"a":"1"}`: true, `{ "b" : 2 , "\u0061" : "\u0031" }`: true, `{"a":"2","a":"1"}`: true,
		`{"a":"1","a":"2"}`: false, `{"a":1}`: false, `{"a":["1"]}`: false, `{"A":"1"}`: false, `{"b":{"a":"1"}}`: false, `{}`: false, ``: false,
	},
	inverse(one(kindEqual, "a", "1")): {`{"a":"1"}`: false, `{"a":"2"}`: true, `{}`: true, ``: true},
	one(kindEqual, "a.b", "x"): {
		`{"a":{"b":"x"}}`: true, `{"a.b":"x"}`: true,
		`{"a":{"b":"x"},"a.b":"y"}`: false, `{"a":{"b":"x"},"a":{}}`: false, `{"a":"x"}`: false, `{"a":["x"]}`: false,
	},
	one(kindEqual, "a.1.b", "x"):                   {`{"a":[0,{"b":"x"}]}`: true, `{"a":{"1":{"b":"x"}}}`: true, `{"a":[{"b":"x"}]}`: false},
	one(kindEqual, `a.b\.c`, "x"):                  {`{"a":{"b.c":"x"}}`: true, `{"a":{"b":{"c":"x"}}}`: false},
	one(kindEqual, "a*", "x"):                      {`{"a*":"x"}`: true, `{"ab":"x"}`: false},
	one(kindEqual, "a|@this", "x"):                 {`{"a|@this":"x"}`: true, `{"a":"x"}`: false},
	one(kindEqual, "##key", "x"):                   {`{"##key":"x"}`: true},
	one(kindRegexp, "a", "b+c"):                    {`{"a":"abbcd"}`: true, `{"a":"ac"}`: false, `{}`: false},
	one(kindRegexp, "a", "^$"):                     {`{"a":""}`: true, `{}`: true, `{"a":"x"}`: false, ``: false},
	one(kindGlob, "a", "eu-*.?"):                   {`{"a":"eu-w/e\nst.é"}`: true, `{"a":"eu-.1"}`: true, `{"a":"xeu-.1"}`: false, `{"a":"eu-x1"}`: false, `{"a":"eu-.1\n"}`: false},
	one(kindGlob, "a", "{x,y{1,2*}},[!a-c][^]\\*"): {`{"a":"x,d^*"}`: true, `{"a":"y22,!^*"}`: true, `{"a":"x,b^*"}`: false, `{"a":"x,d^x"}`: false},
	// These would take a matcher that backtracks for ever.
	one(kindGlob, "a", strings.Repeat("*a", 50)+"b"): {`{"a":"` + strings.Repeat("a", 200) + `"}`: false},
	one(kindRegexp, "a", "^(a+)+b"):                  {`{"a":"` + strings.Repeat("a", 200) + `"}`: false},
	list("any", aIs1, bIs2):                          {`{"a":"1"}`: true, `{"a":"0","b":"2"}`: true, `{"a":"2"}`: false},
	list("all", aIs1, bIs2):                          {`{"b":"2","a":"1"}`: true, `{"a":"1"}`: false, ``: false},
	inverse(list("all", aIs1, bIs2)):                 {`{"b":"2","a":"1"}`: false, `{"a":"1"}`: true},
}

func TestMatch(t *testing.T) {
	for text, cases := range matches {
		f := mustParse(t, text)
		for headers, want := range cases {
			if f.Match([]byte(headers)) != want {
				t.Errorf("%s on %s is not %v", text, headers, want)
			}
		}
	}
}

func TestEmptyFiltersAreNone(t *testing.T) {
	for _, text := range []string{"", "\uFEFF\r\n", "null", "{}", `{"type":1,"filter_ext_key":null,"filter_data":null}`, inverse(one(0, "", ""))} {
		if f := mustParse(t, text); f != nil || f.String() != "" || !f.Match(nil) {
			t.Errorf("%q gives %v", text, f)
		}
	}
}

// invalid has a part of each one's error.
var invalid = map[string]string{
	`{`:                                  "EOF",
	`[]`:                                 "it cannot be a JSON array",
	`{} {}`:                              "follows",
	`{"type":"1"}`:                       "type cannot be a JSON string",
	`{"filter_data":1}`:                  ": filter_data cannot be a JSON number",
	`{"inverted":true}`:                  `"inverted"`,
	one(0, "a", "1"):                     "type 0",
	one(5, "a", "1"):                     "type 5",
	one(kindEqual, "", "1"):              "filter_ext_key is empty",
	one(kindEqual, "a", ""):              "filter_data is empty",
	one(kindEqual, `a\`, "1"):            "backslash",
	one(kindRegexp, "a", "(\n"):          "missing closing )",
	one(kindRegexp, "a", ".{999}x{9}"):   "limit is 1000",
	one(kindGlob, "a", "[a"):             "[ is not closed",
	one(kindGlob, "a", "[!]a]"):          "holds nothing",
	one(kindGlob, "a", "[z-a]"):          "range",
	one(kindGlob, "a", "{a"):             "{ is not closed",
	one(kindGlob, "a", `a\`):             "backslash",
	one(kindList, "any", "1"):            "not filter_data",
	list("some", aIs1):                   `"some"`,
	list("any"):                          "0 entries",
	list("all", aIs1, `{}`):              "filter_ext_key is empty",
	`{"type":1,"filter_data_list":[{}]}`: "only type 4",
	list("any", strings.Repeat(aIs1+",", 64)+aIs1):                                           "65 entries",
	one(kindEqual, strings.Repeat("a.", 32)+"a", "1"):                                        "32 parts",
	one(kindGlob, "a", strings.Repeat("a", 513)):                                             "513 bytes",
	one(kindEqual, "a", strings.Repeat("a", MaxBytes)):                                       "limit of 8192",
	`{"type":1,"filter_ext_key":"a","filter_data":"` + strings.Repeat("\u2028", 2000) + `"}`: "limit of 8192",
}

func TestInvalidFiltersNameTheCause(t *testing.T) {
	for text, cause := range invalid {
		if f, err := Parse([]byte(text)); f != nil || !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.80s: %v, want %q", text, err, cause)
		}
	}
}

// The catalog holds this text, and compares filters by it.
func TestStringIsCanonical(t *testing.T) {
	want := list("any", aIs1, bIs2)
	if got := mustParse(t, "\uFEFF{\r\n \"inverse\": false,"+list("any", bIs2, aIs1, bIs2)[1:]+"\r\n").String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestGlobAgreesWithTheStandardLibrary(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "b", ".", "é", "$", "*", "?", "[a-b]", "[.$]", `\*`})
	rapid.Check(t, func(t *rapid.T) {
		glob := strings.Join(rapid.SliceOfN(piece, 1, 4).Draw(t, "glob"), "")
		value := rapid.StringOfN(rapid.RuneFrom([]rune("ab.é$*")), 0, 4, -1).Draw(t, "value")
		want, err := stdpath.Match(glob, value)
		if got := mustParse(t, one(kindGlob, "k", glob)).Match(fmt.Appendf(nil, `{"k":%q}`, value)); got != want || err != nil {
			t.Fatalf("got %v, want %v, %v", got, want, err)
		}
	})
}

var usualHeaders = []byte(`{"##trace_id":"123456789","region":"eu-west","kind":"order.paid","n":12,"user":{"tier":"gold"}}`)

func TestMatchCostsNoAllocation(t *testing.T) {
	f := mustParse(t, one(kindEqual, "user.tier", "gold"))
	if n := testing.AllocsPerRun(10, func() { f.Match(usualHeaders) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func BenchmarkMatch(b *testing.B) {
	for name, text := range map[string]string{
		"equal": one(kindEqual, "region", "eu-west"), "nested": one(kindEqual, "user.tier", "gold"), "glob": one(kindGlob, "kind", "order.*"),
	} {
		b.Run(name, func(b *testing.B) {
			for f := mustParse(b, text); b.Loop(); {
				if !f.Match(usualHeaders) {
					b.Fatal("no match")
				}
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	for text, cases := range matches {
		for headers := range cases {
			f.Add([]byte(text), []byte(headers))
		}
	}
	for text := range invalid {
		f.Add([]byte(text[:min(len(text), 200)]), usualHeaders)
	}
	f.Fuzz(func(t *testing.T, text, headers []byte) {
		first, err := Parse(text)
		if err != nil {
			if first != nil || !errors.Is(err, ErrInvalid) || strings.ContainsAny(err.Error(), "\r\n") {
				t.Fatalf("%v, %q", first, err)
			}
			return
		}
		again := mustParse(t, first.String())
		if again.String() != first.String() {
			t.Fatalf("%s came back as %s", first, again)
		}
		if new(message.Record).SetHeaders(headers) == nil && again.Match(headers) != first.Match(headers) {
			t.Fatalf("%s matches otherwise once stored", first)
		}
	})
}
