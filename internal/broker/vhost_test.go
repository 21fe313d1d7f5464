package broker_test

import (
	"testing"
	"time"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

func TestDeadLettersStayInTheirVhost(t *testing.T) {
	const shop message.Vhost = "shop/eu"
	orders := shop.Topic(topic)
	for maxTopics, dead := range map[int]string{0: graveyard, 1: parking} {
		simulate(t, func(t *testing.T, r *rig) {
			r.must(r.Propose(t.Context(), catalog.CreateVhost{Name: shop, MaxTopics: maxTopics}))
			namesake := r.subscribe("c", 5)
			r.govern(orders, "c", catalog.Policy{DeadLetter: graveyard})
			c := r.subscribeTo(broker.Request{Topic: orders, Channel: "c"}, 5)
			r.must(r.NewPublisher(nil).Publish(t.Context(), orders, message.AnyPartition, batchWith(mortal("1", 0)), broker.NewWaiter()))
			c.reject(c.expect("1")[0])
			time.Sleep(short)
			if r.Catalog().Topic(dead) != nil || r.Catalog().Topic(shop.Topic(dead)) == nil {
				t.Fatalf("%s is not in the vhost alone", dead)
			}
			n, _, err := r.Dispose(t.Context(), admin.Origin{Topic: orders, Channel: "c"}, admin.Resend, nil, nil)
			r.must(err)
			same(t, "resent", n, 1)
			same(t, "where it died", c.expect("1")[0].deaths()[0].Topic, topic)
			namesake.expect()
		})
	}
}

func TestAClientThatMayNotCreateATopicMakesNone(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		err := r.NewPublisher(nil).PublishExisting(t.Context(), topic, message.AnyPartition, batchWith(mortal("1", 0)), broker.NewWaiter())
		r.refused(err, catalog.ErrTopicNotFound, topic)
		_, err = r.trySubscribe(broker.Request{Topic: topic, Channel: "c", NoCreate: true})
		r.refused(err, catalog.ErrTopicNotFound, topic)
	})
}
