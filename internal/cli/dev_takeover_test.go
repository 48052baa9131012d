package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// clusterView is Metadata with one topic, whose partition i prefers node i+1 and has the given leader.
func clusterView(live []int32, leaders ...int32) *kmsg.MetadataResponse {
	view := &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{{Topic: new("t")}}}
	for _, id := range live {
		view.Brokers = append(view.Brokers, kmsg.MetadataResponseBroker{NodeID: id})
	}
	for i, leader := range leaders {
		p := kmsg.MetadataResponseTopicPartition{Partition: int32(i), Leader: leader, Replicas: []int32{int32(i + 1)}}
		if leader != noNode {
			p.ISR = live
		}
		view.Topics[0].Partitions = append(view.Topics[0].Partitions, p)
	}
	return view
}

func TestTakeoverFromNode1(t *testing.T) {
	all, rest := []int32{1, 2, 3}, []int32{2, 3}
	for _, test := range []struct {
		name  string
		views []*kmsg.MetadataResponse // a second apart; the node exits at the last
		want  string
	}{
		{
			"two heirs", []*kmsg.MetadataResponse{clusterView(all, 1, 2, 1), clusterView(rest, 2, 2, 3)},
			"node 2 took over t-0 from node 1 now; node 3 took over t-2 from node 1 now",
		}, {
			"the failover was seen before the exit", []*kmsg.MetadataResponse{clusterView(all, 1), clusterView(rest, noNode), clusterView(rest, 3), clusterView(rest, 3)},
			"node 3 took over t-0 from node 1 now",
		}, {
			"the topic is newer than the last look", []*kmsg.MetadataResponse{clusterView(all), clusterView(rest, 2, 2)},
			"node 2 took over t-0 from node 1 now",
		}, {
			"it had moved before the first look", []*kmsg.MetadataResponse{clusterView(all, 2), clusterView(rest, 2)},
			"node 1 led no partition; the others went on without it",
		}, {
			"it had lost the lead and come back", []*kmsg.MetadataResponse{clusterView(all, 1), clusterView(rest, 2), clusterView(all, 2), clusterView(rest, 2)},
			"node 1 led no partition; the others went on without it",
		}, {
			"the only replica", []*kmsg.MetadataResponse{clusterView(all, 1), clusterView(rest, noNode)},
			"nobody took over t-0: no other replica is in sync",
		}, {
			"no quorum", []*kmsg.MetadataResponse{clusterView(all, 1), clusterView(all, 1)},
			"nobody took over from node 1: that needs most of the controllers running",
		}, {
			"many partitions", []*kmsg.MetadataResponse{clusterView(all, 1, 1, 1, 1, 1, 1), clusterView(rest, 2, 2, 2, 2, 2, 2)},
			"node 2 took over t-0, t-1, t-2, t-3 and 2 more from node 1 now",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			var history leaderHistory
			now := time.Now()
			for _, view := range test.views {
				now = now.Add(time.Second)
				history.observe(view, now)
			}
			last := test.views[len(test.views)-1]
			if got := strings.Join(history.takeoverFrom(1, last, now).describe(1, "now"), "; "); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
			if later := history.takeoverFrom(1, last, now.Add(time.Minute)); len(later.heirs) > 0 {
				t.Errorf("a minute later, it still reports %v", later.heirs)
			}
		})
	}
}
