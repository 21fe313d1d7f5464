package cli

import (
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

func (f *Flags) readConfig() error {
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
			return fmt.Errorf("%.80q is not a setting; the keys are %s", key, strings.Join(slices.Sorted(maps.Keys(keys)), ", "))
		}
		if err := f.setFromConfig(to, settings[key]); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// configKeys has a plural for each flag that may be repeated, and spells out nsqlookupd, as NSQ does.
func (f *Flags) configKeys() map[string]*flag.Flag {
	keys := map[string]*flag.Flag{}
	f.VisitAll(func(to *flag.Flag) {
		key := strings.ReplaceAll(to.Name, "-", "_")
		if _, repeated := to.Value.(*list); repeated && strings.HasSuffix(key, "s") {
			key += "es"
		} else if repeated {
			key += "s"
		}
		if strings.HasPrefix(key, "lookupd_") {
			key = "nsq" + key
		}
		keys[key] = to
	})
	delete(keys, "config")
	delete(keys, "version")
	return keys
}

func (f *Flags) setFromConfig(to *flag.Flag, setting any) error {
	if f.Given(to.Name) {
		return nil
	}
	values, isArray := setting.([]any)
	if _, repeated := to.Value.(*list); !repeated || !isArray {
		values = []any{setting}
	}
	for _, v := range values {
		switch v.(type) {
		case string, int64, bool:
		default:
			return errors.New("want a string, a whole number, true or false")
		}
		if err := f.Set(to.Name, fmt.Sprint(v)); err != nil {
			return err
		}
	}
	return nil
}
