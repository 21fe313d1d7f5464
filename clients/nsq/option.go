package nsq

import (
	"fmt"
	"net"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// Set sets the option whose field name is given in snake case, such as
// "max_in_flight". The value has the field's type or is text for it. A bare
// number for a duration is in milliseconds. Ranges are left to Validate.
func (c *Config) Set(option string, value any) error {
	name := strings.NewReplacer("_", "", "-", "").Replace(option)
	field := reflect.ValueOf(c).Elem().FieldByNameFunc(func(f string) bool { return strings.EqualFold(f, name) })
	if !field.IsValid() {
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
