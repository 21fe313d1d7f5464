package nsq

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// Set sets the option whose field name is given in snake case, such as
// "max_in_flight". The value has the field's type or is text for it. A bare
// number for a duration is in milliseconds. Ranges are left to Validate.
//
// TlsConfig is filled in by "tls_root_ca_file", "tls_cert" with "tls_key",
// "tls_min_version" ("tls1.2" or "tls1.3") and "tls_insecure_skip_verify".
func (c *Config) Set(option string, value any) error {
	name := strings.NewReplacer("_", "", "-", "").Replace(option)
	if set := tlsOptions[strings.ToLower(name)]; set != nil {
		settings := cmp.Or(c.TlsConfig.Clone(), new(tls.Config)) // copies of c share the old one
		if err := set(c, settings, fmt.Sprint(value)); err != nil {
			return fmt.Errorf("invalid value for option %q: %w", option, err)
		}
		c.TlsConfig = settings
		return nil
	}
	field := reflect.ValueOf(c).Elem().FieldByNameFunc(func(f string) bool { return strings.EqualFold(f, name) })
	if !field.CanSet() {
		return fmt.Errorf("invalid option %q", option)
	}
	v := reflect.ValueOf(value)
	if !v.IsValid() {
		return fmt.Errorf("invalid value for option %q: nil", option)
	}
	if !v.Type().AssignableTo(field.Type()) {
		parsed, err := parseOption(field.Type(), fmt.Sprint(value))
		if err != nil {
			return fmt.Errorf("invalid value for option %q: %w", option, err)
		}
		v = reflect.ValueOf(parsed).Convert(field.Type())
	}
	field.Set(v)
	return nil
}

func parseOption(typ reflect.Type, text string) (any, error) {
	switch reflect.New(typ).Interface().(type) {
	case *time.Duration:
		if _, err := strconv.Atoi(text); err == nil {
			text += "ms"
		}
		return time.ParseDuration(text)
	case *int, *int32, *int64:
		return strconv.ParseInt(text, 10, typ.Bits())
	case *uint16:
		return strconv.ParseUint(text, 10, typ.Bits())
	case *float64:
		return strconv.ParseFloat(text, typ.Bits())
	case *bool:
		return strconv.ParseBool(text)
	case *string, *Filter:
		return text, nil
	case *[]string:
		return strings.Split(text, ","), nil
	case *net.Addr:
		return net.ResolveTCPAddr("tcp", text)
	}
	return nil, fmt.Errorf("want a %s", typ)
}

var tlsOptions = map[string]func(c *Config, settings *tls.Config, text string) error{
	"tlsrootcafile": func(_ *Config, settings *tls.Config, file string) error {
		pem, err := os.ReadFile(file)
		settings.RootCAs = x509.NewCertPool()
		if err == nil && !settings.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s holds no PEM certificate", file)
		}
		return err
	},
	"tlscert": func(c *Config, settings *tls.Config, file string) error {
		c.certFile = file
		return c.loadCertificate(settings)
	},
	"tlskey": func(c *Config, settings *tls.Config, file string) error {
		c.keyFile = file
		return c.loadCertificate(settings)
	},
	"tlsminversion": func(_ *Config, settings *tls.Config, text string) error {
		settings.MinVersion = map[string]uint16{"tls1.2": tls.VersionTLS12, "tls1.3": tls.VersionTLS13}[text]
		if settings.MinVersion == 0 {
			return errors.New("want tls1.2 or tls1.3")
		}
		return nil
	},
	"tlsinsecureskipverify": func(_ *Config, settings *tls.Config, text string) (err error) {
		settings.InsecureSkipVerify, err = strconv.ParseBool(text)
		return err
	},
}

// loadCertificate does nothing until both files are known.
func (c *Config) loadCertificate(settings *tls.Config) error {
	if c.certFile == "" || c.keyFile == "" {
		return nil
	}
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	settings.Certificates = []tls.Certificate{pair}
	return err
}

// ConfigFlag is a flag.Value that sets an option from "name,value", or turns
// it on from "name".
type ConfigFlag struct {
	Config *Config
}

// Set implements flag.Value.
func (f *ConfigFlag) Set(arg string) error {
	if option, value, ok := strings.Cut(arg, ","); ok {
		return f.Config.Set(option, value)
	}
	return f.Config.Set(arg, true)
}

// String implements flag.Value.
func (*ConfigFlag) String() string { return "" }
