package metadata

import (
	"fmt"
	"testing"
)

// draftWith starts a draft on live brokers 1, 2 and so on, one for each rack given.
func draftWith(racks ...string) *Draft {
	var brokers []*Broker
	for i, rack := range racks {
		brokers = append(brokers, &Broker{ID: int32(i + 1), State: Live, Epoch: 1, Rack: rack})
	}
	return NewDraft(Founding("c", nil, brokers), 1, false)
}

func wantReplicas(t *testing.T, d *Draft, spec TopicSpec, want string) *Topic {
	t.Helper()
	topic, refusal := d.CreateTopic(spec, 1)
	if refusal != nil {
		t.Fatal(refusal.Message)
	}
	var got [][]int32
	for _, p := range topic.Partitions {
		got = append(got, p.Replicas)
	}
	if fmt.Sprint(got) != want {
		t.Errorf("%s is on %v, want %s", spec.Name, got, want)
	}
	return topic
}

func TestPlacementGoesRoundTheBrokers(t *testing.T) {
	wantReplicas(t, draftWith("", "", "", ""), TopicSpec{Name: "a", Partitions: 5}, "[[1 2 3] [2 3 4] [3 4 1] [4 1 2] [1 2 3]]")
	wantReplicas(t, draftWith("", ""), TopicSpec{Name: "a", Partitions: 2}, "[[1 2] [2 1]]")
}

func TestSmallTopicsSpreadOut(t *testing.T) {
	d := draftWith("", "", "")
	for i, want := range []string{"[[1 2 3]]", "[[2 3 1]]", "[[3 1 2]]", "[[1 2 3]]"} {
		wantReplicas(t, d, TopicSpec{Name: fmt.Sprint("t", i), Partitions: 1}, want)
	}
}

func TestPlacementAlternatesRacks(t *testing.T) {
	wantReplicas(t, draftWith("x", "x", "y", "y"), TopicSpec{Name: "a", Partitions: 4, ReplicationFactor: 2}, "[[1 3] [3 2] [2 4] [4 1]]")
}

func TestAbsentBrokerOnlyMakesUpTheNumber(t *testing.T) {
	d := draftWith("", "", "")
	d.SetState(1, Fenced, "")
	wantReplicas(t, d, TopicSpec{Name: "two", Partitions: 2, ReplicationFactor: 2}, "[[2 3] [3 2]]")
	p := wantReplicas(t, d, TopicSpec{Name: "three", Partitions: 1}, "[[1 2 3]]").Partitions[0]
	if got := fmt.Sprint(p.Leader, p.ISR); got != "2 [2 3]" {
		t.Errorf("the leader and ISR are %s", got)
	}
}

func TestTopicRefusals(t *testing.T) {
	d := draftWith("", "", "")
	first := wantReplicas(t, d, TopicSpec{Name: "a.b", Partitions: 1}, "[[1 2 3]]")
	if again, refusal := d.CreateTopic(TopicSpec{Name: "a.b"}, first.Token); again != first {
		t.Errorf("a retry got %v", refusal)
	}
	for _, c := range []struct {
		spec TopicSpec
		want Cause
	}{
		{TopicSpec{Name: "a.b", Partitions: 1}, TopicExists},
		{TopicSpec{Name: "a_b", Partitions: 1}, NameCollides},
		{TopicSpec{Name: "c"}, BadPartitions},
		{TopicSpec{Name: "c", Partitions: MaxPartitions}, BadPartitions},
		{TopicSpec{Name: "c", Partitions: 1, ReplicationFactor: 4}, BadReplicationFactor},
		{TopicSpec{Name: "c", Partitions: 1, ReplicationFactor: -2}, BadReplicationFactor},
		{TopicSpec{Name: "c", Assignment: [][]int32{{1, 1}}}, BadAssignment},
		{TopicSpec{Name: "c", Assignment: [][]int32{{1, 9}}}, BadAssignment},
		{TopicSpec{Name: "c", Assignment: [][]int32{{1, 2}, {3}}}, BadAssignment},
		{TopicSpec{Name: "c", Assignment: [][]int32{{}}}, BadAssignment},
	} {
		if _, refusal := d.CreateTopic(c.spec, 2); refusal == nil || refusal.Cause != c.want {
			t.Errorf("%+v got %+v, want %s", c.spec, refusal, c.want)
		}
	}
	if n := len(d.Delta().Created); n != 1 {
		t.Errorf("%d topics were made", n)
	}
}

func TestScenario11_TopicMadeAgainHasAnotherID(t *testing.T) {
	spec, d := TopicSpec{Name: "a", Partitions: 1}, draftWith("")
	first := wantReplicas(t, d, spec, "[[1]]")
	d = NewDraft(d.Image(), 1, false)
	d.DeleteTopic(first.ID)
	if second := wantReplicas(t, d, spec, "[[1]]"); second.ID == first.ID || d.Image().Topic(first.ID) != nil {
		t.Errorf("%v outlived its deletion", first.ID)
	}
}
