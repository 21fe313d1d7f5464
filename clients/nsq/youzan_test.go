package nsq_test

import (
	"reflect"
	"strings"
	"testing"

	classic "github.com/nsqio/go-nsq"
	youzan "github.com/youzan/go-nsq"

	"example.com/strand/clients/nsq"
)

// Both packages are called nsq, so equal types print alike.
func TestSignaturesMatchYouzans(t *testing.T) {
	for _, pair := range []struct {
		theirs, ours any
		required     string
	}{
		{&youzan.Config{}, &nsq.Config{}, "Set Validate EnableOrdered EnableTrace Hasher MaxInFlight MaxAttempts MsgTimeout MaxRequeueDelay DesiredTag"},
		{&youzan.ConsumeOffset{}, &nsq.ConsumeOffset{}, "OffsetType OffsetValue SetToEnd SetTime SetVirtualQueueOffset ToString"},
		{&youzan.TopicProducerMgr{}, &nsq.TopicProducerMgr{}, "ConnectToNSQLookupd AddLookupdNodes SetLogger Stop Publish MultiPublish " +
			"PublishAsync MultiPublishAsync PublishOrdered PublishOrderedWithJsonExt PublishAndTrace PublishWithJsonExt"},
		{&youzan.Producer{}, &nsq.Producer{}, "Ping Publish MultiPublish PublishAsync SetLogger Stop"},
		{&youzan.ProducerTransaction{}, &nsq.ProducerTransaction{}, "Error Args ResponseData"},
		{&youzan.Consumer{}, &nsq.Consumer{}, "AddHandler AddConcurrentHandlers ConnectToNSQLookupd ConnectToNSQD ChangeMaxInFlight SetConsumeOffset Stats Stop StopChan"},
		{&youzan.Message{}, &nsq.Message{}, "Finish Touch Requeue RequeueWithoutBackoff DisableAutoResponse GetJsonExt GetTraceID HasResponded " +
			"ID Body ExtBytes ExtVer Timestamp Attempts NSQDAddress Partition Offset RawSize"},
	} {
		theirs, ours := members(pair.theirs), members(pair.ours)
		for name := range strings.FieldsSeq(pair.required) {
			if ours[name] == "" {
				t.Errorf("%T lacks %s", pair.ours, name)
			}
		}
		for name, want := range theirs {
			if got := ours[name]; got != "" && got != strings.Replace(want, "nsq.logger", "nsq.Logger", 1) {
				t.Errorf("%T.%s is %s, want %s", pair.ours, name, got, want)
			}
		}
	}
}

func TestDeferredPublishesMatchTheClassicClients(t *testing.T) {
	theirs, ours := members(&classic.Producer{}), members(&nsq.Producer{})
	for _, name := range []string{"DeferredPublish", "DeferredPublishAsync"} {
		equal(t, name, ours[name], theirs[name])
	}
}

func members(pointer any) map[string]string {
	types := map[string]string{}
	for method, value := range reflect.ValueOf(pointer).Methods() {
		types[method.Name] = value.Type().String()
	}
	for field := range reflect.TypeOf(pointer).Elem().Fields() {
		if field.IsExported() {
			types[field.Name] = field.Type.String()
		}
	}
	return types
}
