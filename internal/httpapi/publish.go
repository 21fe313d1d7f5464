package httpapi

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// target is where a publish goes.
type target struct {
	topic     string
	partition message.Partition
	key       []byte
	terms     message.Terms
}

// target reads what all publishes have. Headers may have set the key and terms of headed already.
func (a *nodeAPI) target(r *request, headed *message.Record) target {
	to := target{r.topic("topic"), r.partition(message.MaxPartitions), headed.Key, message.Terms{
		Delay: r.term("defer", message.HeaderDelay, headed.Delay),
		TTL:   r.term("ttl", message.HeaderTTL, headed.TTL),
	}}
	if r.has("key") {
		to.key = []byte(r.query.Get("key"))
		if len(to.key) == 0 || len(to.key) > message.MaxKeyBytes {
			r.refuse("key", fmt.Sprintf("1 to %d bytes", message.MaxKeyBytes))
		} else if len(headed.Key) > 0 && !bytes.Equal(to.key, headed.Key) {
			r.refuse("key", "the same as the header "+message.HeaderKey)
		}
	}
	if len(to.key) == 0 || to.partition == message.AnyPartition {
		return to
	}
	// The broker would follow the key and pass over the partition in silence.
	if t := a.broker.Catalog().Topic(to.topic); t != nil {
		if home := message.PartitionOf(to.key, len(t.Partitions)); home != to.partition {
			r.refuse("partition", fmt.Sprintf("left out or the key's own (%d)", home))
		}
	}
	return to
}

// term reads milliseconds that header may have given too.
func (r *request) term(name, header string, fromHeader time.Duration) time.Duration {
	if !r.has(name) {
		return fromHeader
	}
	d, err := message.ParseMillis(r.query.Get(name))
	if err != nil {
		r.refuse(name, "a whole number of milliseconds, such as 60000 for a minute, and never over ten years")
	} else if fromHeader != 0 && d != fromHeader {
		r.refuse(name, "the same as the header "+header)
	}
	return d
}

func (a *nodeAPI) store(r *request, to target, batch message.Batch) (message.Receipt, error) {
	done := broker.NewWaiter()
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // the server wrote it
	publisher := a.publisher.From(host)
	err := publisher.PublishExisting(r.Context(), to.topic, to.partition, batch, done)
	if errors.Is(err, catalog.ErrTopicNotFound) {
		if to.partition != message.AnyPartition {
			return message.Receipt{}, &failure{http.StatusNotFound, string(wire.TopicNotExist), localize(r.vhost, err.Error())}
		}
		if err := r.may(auth.Create, message.LocalName(to.topic)); err != nil {
			return message.Receipt{}, fmt.Errorf("the topic does not exist: %w", err)
		}
		err = publisher.Publish(r.Context(), to.topic, to.partition, batch, done)
		r.madeTopic = a.broker.Catalog().Topic(to.topic) != nil
	}
	if err != nil {
		return message.Receipt{}, err
	}
	return done.Wait(r.Context())
}

// storeOne publishes record with the request's body.
func (a *nodeAPI) storeOne(r *request, record message.Record) (receipt message.Receipt, err error) {
	to := a.target(r, &record)
	if r.err != nil {
		return receipt, r.err
	}
	record.Key, record.Terms = to.key, to.terms
	if record.Body, err = r.body(bodyLimit{a.broker.Config().MaxMsgSize, "MSG_TOO_BIG", "--max-msg-size"}); err != nil {
		return receipt, err
	}
	var batch message.Batch
	batch.Add(&record)
	return a.store(r, to, batch)
}

func (a *nodeAPI) pub(r *request) (reply, error) {
	_, err := a.storeOne(r, message.Record{})
	return replyOK, err
}

func (a *nodeAPI) pubTrace(r *request) (reply, error) {
	id, err := strconv.ParseUint(r.required("trace_id"), 10, 64)
	if err != nil {
		r.fail(fmt.Errorf("%w: trace_id must be a decimal number of up to 64 bits", message.ErrTraceID))
	}
	return a.storeTraced(r, message.Record{TraceID: message.TraceID(id)})
}

func (a *nodeAPI) storeTraced(r *request, record message.Record) (reply, error) {
	receipt, err := a.storeOne(r, record)
	if err != nil {
		return nil, err
	}
	return objectOf(struct {
		Status   string           `json:"status"`
		ID       message.ID       `json:"id"`
		TraceID  message.TraceID  `json:"trace_id,string"`
		Position message.Position `json:"queue_offset"`
		Size     uint32           `json:"rawsize"`
	}{"OK", receipt.ID, record.TraceID, receipt.Position, receipt.Size})
}

func (a *nodeAPI) pubExt(r *request) (reply, error) {
	var record message.Record
	headers, err := mergeHeaders([]byte(r.query.Get("ext")), r.Header)
	if err == nil {
		err = record.SetHeaders(headers)
	}
	if err != nil {
		return nil, err
	}
	if record.TraceID != 0 {
		return a.storeTraced(r, record)
	}
	_, err = a.storeOne(r, record)
	return replyOK, err
}

// mergeHeaders sets each X-Nsqext-<name> header in the JSON object ext.
func mergeHeaders(ext []byte, header http.Header) ([]byte, error) {
	var fields map[string]json.RawMessage
	for name, values := range header {
		name, ok := strings.CutPrefix(strings.ToLower(name), "x-nsqext-")
		if !ok {
			continue
		}
		if fields == nil {
			fields = map[string]json.RawMessage{}
			if len(ext) > 0 && (json.Unmarshal(ext, &fields) != nil || fields == nil) {
				return nil, fmt.Errorf("%w: ext is not a JSON object", message.ErrHeaders)
			}
		}
		value := strings.Join(values, ", ")
		if !utf8.ValidString(value) {
			return nil, fmt.Errorf("%w: X-Nsqext-%s is not UTF-8", message.ErrHeaders, name)
		}
		fields[name], _ = json.Marshal(value) // a string always encodes
	}
	if fields == nil {
		return ext, nil
	}
	return json.Marshal(fields)
}

// termsBytes is about what a delay and a TTL add to a record.
const termsBytes = 16

func (a *nodeAPI) mpub(r *request) (reply, error) {
	to, binary := a.target(r, &message.Record{}), r.boolean("binary", false)
	if r.err != nil {
		return nil, r.err
	}
	limit := bodyLimit{a.broker.Config().MaxBodySize, "BODY_TOO_BIG", "--max-body-size"}
	body, err := r.body(limit)
	if err != nil {
		return nil, err
	}
	batch, size := message.Batch{Records: make([]byte, 0, len(body))}, len(body)
	repeated := len(to.key)
	if to.terms != (message.Terms{}) {
		repeated += termsBytes
	}
	err = splitBatch(body, binary, func(one []byte) {
		if size += repeated; size <= limit.bytes {
			batch.Add(&message.Record{Key: to.key, Terms: to.terms, Body: one})
		}
	})
	if err != nil {
		return nil, &failure{http.StatusBadRequest, "BAD_BODY", err.Error()}
	}
	if size > limit.bytes {
		return nil, limit.exceeded("the body, with a copy of the key, defer and ttl for each message,")
	}
	_, err = a.store(r, to, batch)
	return replyOK, err
}

// splitBatch lends each message to use. A line keeps its \r, as in nsqd.
func splitBatch(body []byte, binary bool, use func([]byte)) error {
	if !binary {
		for line := range bytes.SplitSeq(body, []byte("\n")) {
			if len(line) > 0 {
				use(line)
			}
		}
		return nil
	}
	rest := bytes.NewReader(body)
	r := bufio.NewReader(rest)
	if err := wire.ReadMultiBody(r, len(body), len(body), use); err != nil {
		return err
	}
	if left := r.Buffered() + rest.Len(); left > 0 { // an OK would pass for messages that were never stored
		return fmt.Errorf("%d bytes follow the messages counted", left)
	}
	return nil
}
