package nsq_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"testing"
	"time"

	"example.com/strand/clients/nsq"
)

func TestSet(t *testing.T) {
	cfg := nsq.NewConfig()
	for option, value := range map[string]any{
		"max_in_flight": "7", "max-attempts": 3, "msg_timeout": 2000, "pub_timeout": "3s", "dial_timeout": time.Minute,
		"enable_ordered": 1, "client_id": "me", "lookupd_seeds": "a:1,b:2", "lookupd_poll_jitter": "0.5", "local_addr": "127.0.0.1:0",
	} {
		must(t, cfg.Set(option, value))
	}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.Var(&nsq.ConfigFlag{Config: cfg}, "opt", "")
	must(t, flags.Parse([]string{"-opt", "snappy", "-opt", "deflate_level,2"}))
	must(t, cfg.Validate())
	equal(t, "options",
		fmt.Sprintln(cfg.MaxInFlight, cfg.MaxAttempts, cfg.MsgTimeout, cfg.PubTimeout, cfg.DialTimeout, cfg.EnableOrdered,
			cfg.ClientID, cfg.LookupdSeeds, cfg.LookupdPollJitter, cfg.LocalAddr, cfg.Snappy, cfg.DeflateLevel),
		"7 3 2s 3s 1m0s true me [a:1 b:2] 0.5 127.0.0.1:0 true 2\n")

	for option, value := range map[string]any{"no_such": 1, "max_attempts": 70000, "hasher": "md5", "snappy": nil, "pub_timeout": "soon",
		"cert_file": "a", "tls_root_ca_file": "config_test.go", "tls_min_version": "ssl3.0"} {
		mentions(t, cfg.Set(option, value), option)
	}
}

func TestValidateRefusesWhatCannotBeHonoured(t *testing.T) {
	for option, value := range map[string]any{
		"TlsConfig": new(tls.Config), "AuthSecret": "secret\n", "Username": "ann", "Password": "secret", "Vhost": "a:b",
		"tls_cert": "cert.pem", "DesiredTag": "a\nb", "ExtFilter": `{"type":9,"filter_ext_key":"a"}`, "SampleRate": 5,
		"MaxInFlight": -1, "MsgTimeout": 5, "ReadTimeout": "1s", "PubTimeout": 0, "DeflateLevel": 10,
	} {
		cfg := nsq.NewConfig()
		must(t, cfg.Set(option, value))
		_, err := nsq.NewConsumer("t", "c", cfg)
		mentions(t, err, option)
	}
	_, err := nsq.NewTopicProducerMgr(nil, &nsq.Config{})
	mentions(t, err, "NewConfig")
	_, err = nsq.NewTopicProducerMgr(nil, nil)
	mentions(t, err, "NewConfig")
	_, err = nsq.NewConsumer("t", "c d", nsq.NewConfig())
	mentions(t, err, "channel name")
}

func TestLogging(t *testing.T) {
	for want, setup := range map[string]func(*nsq.Config, *bytes.Buffer) func(*nsq.Consumer){
		`level=WARN msg="handler failed" topic=t channel=c id=1 attempts=1 error="a\nb"`: func(cfg *nsq.Config, out *bytes.Buffer) func(*nsq.Consumer) {
			cfg.Logger = slog.New(slog.NewTextHandler(out, nil))
			return func(*nsq.Consumer) {}
		},
		`WRN handler failed topic="t" channel="c" id="1" attempts="1" error="a\nb"`: func(_ *nsq.Config, out *bytes.Buffer) func(*nsq.Consumer) {
			return func(c *nsq.Consumer) { c.SetLogger(log.New(out, "", 0), nsq.LogLevelWarning) }
		},
	} {
		var out bytes.Buffer
		var configure func(*nsq.Consumer)
		c := newConsumer(t, 1, func(*nsq.Message) error { return errors.New("a\nb") },
			func(cfg *nsq.Config) { configure = setup(cfg, &out) })
		configure(c)
		p := newMock(t).connect(c, 2)
		p.deliver(1, 1, "x")
		p.expectAbout("REQ", 1, " 100")
		c.Stop()
		p.hangUp()
		receive(t, c.StopChan)
		if got := out.String(); !strings.HasSuffix(got, want+"\n") || strings.Count(got, "\n") != 1 {
			t.Errorf("logged %q, want one line with %q", got, want)
		}
	}
}

func TestGetJsonExt(t *testing.T) {
	m := nsq.NewMessage(nsq.GetCompatibleMsgIDFromNew(5, 6), nil)
	_, err := m.GetJsonExt()
	mentions(t, err, "no JSON headers")

	m.ExtVer, m.ExtBytes = nsq.JSONHeaderExtVer, []byte(`{"s":"x","n":1e3,"o":{"a":1},"z":null,"##client_dispatch_tag":"tag"}`)
	ext, err := m.GetJsonExt()
	must(t, err)
	equal(t, "headers", fmt.Sprint(*ext), `{6 tag map[##client_dispatch_tag:tag n:1e3 o:{"a":1} s:x z:null] 0s 0s}`)

	sent := &nsq.MsgExt{TraceID: 9, Custom: map[string]string{"a": "b"}}
	equal(t, "JSON", string(sent.ToJson()), `{"##trace_id":"9","a":"b"}`)
	equal(t, "the caller's map", len(sent.Custom), 1)
}
