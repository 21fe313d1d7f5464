package cli

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

const maxConfigBytes = 1 << 20

// ConfigFile defines --config. A key is a flag's name with underscores, and a
// flag that may be repeated takes an array. The command line wins.
func (f *Flags) ConfigFile() {
	f.Text(&f.configFile, "config", "TOML file of flags, with underscores for hyphens; the command line wins")
}

// readConfig leaves alone the flags that were typed.
func (f *Flags) readConfig(typed map[*flag.Flag]bool) error {
	file, err := os.Open(f.configFile)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if len(data) > maxConfigBytes {
		return fmt.Errorf("the file is over %s", formatSize(maxConfigBytes))
	}
	var settings map[string]any
	if err := toml.Unmarshal(data, &settings); err != nil {
		return err
	}
	keys := f.configKeys()
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		to := keys[key]
		if to == nil {
			return unknownKey(key, keys)
		}
		if typed[meaning(to)] {
			continue
		}
		if err := f.setFromConfig(to, settings[key]); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

func unknownKey(key string, keys map[string]*flag.Flag) error {
	return misspelt(key, "a setting", slices.Sorted(maps.Keys(keys)))
}

func (f *Flags) configKeys() map[string]*flag.Flag {
	keys := map[string]*flag.Flag{}
	f.VisitAll(func(to *flag.Flag) { keys[configKey(to)] = to })
	delete(keys, "config")
	delete(keys, "version")
	return keys
}

// listKeys are the keys of flags that may be repeated, where they differ by more than underscores.
var listKeys = map[string]string{
	"peer":                              "peers",
	"lookupd-tcp-address":               "nsqlookupd_tcp_addresses",
	"http-host":                         "http_hosts",
	"auth-http-address":                 "auth_http_addresses",
	"e2e-processing-latency-percentile": "e2e_processing_latency_percentiles",
}

func configKey(of *flag.Flag) string {
	return cmp.Or(listKeys[of.Name], strings.ReplaceAll(of.Name, "-", "_"))
}

func (f *Flags) setFromConfig(to *flag.Flag, setting any) error {
	texts, err := asTyped(to.Value, setting)
	for _, text := range texts {
		err = cmp.Or(err, f.Set(to.Name, text))
	}
	return err
}

// asTyped returns a setting as it would be given on the command line, once for each time.
func asTyped(to flag.Value, setting any) (texts []string, _ error) {
	_, repeated := to.(*list)
	_, ignored := to.(*foreign)
	_, inMillis := to.(nsqPeriod)
	switch v := setting.(type) {
	case []any:
		if !repeated && !ignored {
			break
		}
		for _, one := range v {
			more, err := asTyped(to, one)
			if err != nil {
				return nil, err
			}
			texts = append(texts, more...)
		}
		return texts, nil
	case string:
		if repeated {
			return strings.FieldsFunc(v, func(c rune) bool { return c == ',' || c == ' ' }), nil
		}
		return []string{v}, nil
	case int64:
		if inMillis {
			return []string{fmt.Sprint(v, "ms")}, nil
		}
		return []string{fmt.Sprint(v)}, nil
	case bool:
		return []string{fmt.Sprint(v)}, nil
	case float64:
		if ignored {
			return []string{fmt.Sprint(v)}, nil
		}
	}
	return nil, errors.New("want a string, a whole number, true or false")
}
