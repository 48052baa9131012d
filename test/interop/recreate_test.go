//go:build interop

package interop_test

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirlog/weir/internal/localcluster"
)

// The new topic knows nothing of the producer, whose next sequence is not 0.
func TestAnIdleIdempotentProducerGoesOnInARecreatedTopic(t *testing.T) {
	for topic, start := range map[string]func(*testing.T, cluster) *stream{
		"java":       javaStream,
		"librdkafka": func(t *testing.T, c cluster) *stream { return kcatStream(t, c, "-X", "enable.idempotence=true") },
	} {
		t.Run(topic, func(t *testing.T) {
			settings := maps.Clone(steady)
			settings["auto.create.topics.enable"] = "false"
			c := startCluster(t, localcluster.Options{Nodes: 1, Settings: settings})
			c.createTopics(t, streamPartitions, topic)
			s := start(t, c)
			s.catchUp(t, 20)
			s.whileIdle(t, c, func() {
				_, err := kadm.NewClient(c.client(t)).DeleteTopic(patient(t), topic)
				must(t, err)
				c.createTopics(t, streamPartitions, topic)
			})
			s.catchUp(t, 100)
			s.finish(t)
		})
	}
}
