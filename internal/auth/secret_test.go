package auth

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"example.com/strand/internal/message"
)

var secrets = map[Secret]claim{
	"":               {"/", "", ""},
	"token/x":        {"/", "", "token/x"},
	":":              {"/", "", ""},
	"ann:pw":         {"/", "ann", "pw"},
	"/ann:pw":        {"/", "ann", "pw"},
	"//ann:pw":       {"/", "ann", "pw"},
	"shop/ann:a/b:c": {"shop", "ann", "a/b:c"},
	"/eu/shop/ann:":  {"/eu/shop", "ann", ""},
}

func TestParseSecret(t *testing.T) {
	for secret, want := range secrets {
		equal(t, secret.parse(), want)
	}
}

func FuzzSecret(f *testing.F) {
	for secret := range secrets {
		f.Add(string(secret), "shop")
	}
	f.Fuzz(func(t *testing.T, text, vhost string) {
		c := Secret(text).parse()
		if c.vhost == "" || strings.ContainsAny(c.user, ":/") || !strings.HasSuffix(text, string(c.password)) {
			t.Fatalf("%q gave %+v", text, c)
		}
		equal(t, Secret(string(c.vhost)+"/"+c.user+":"+string(c.password)).parse(), c)
		if message.CheckVhost(message.Vhost(vhost)) == nil {
			equal(t, Secret(vhost+"/ann:"+text).parse(), claim{message.Vhost(vhost), "ann", Secret(text)})
		}
	})
}

func TestSecretDoesNotShow(t *testing.T) {
	holder := struct{ Secret Secret }{"sesame"}
	var out strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		fmt.Fprintf(&out, verb+verb, holder, holder.Secret)
	}
	for _, h := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
		slog.New(h).Info("", "holder", holder, "secret", holder.Secret)
	}
	if strings.Contains(out.String(), "sesame") {
		t.Error(out.String())
	}
}
