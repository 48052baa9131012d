package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/weirlog/weir/bench/internal/result"
	"github.com/weirlog/weir/bench/internal/wire"
	"github.com/weirlog/weir/internal/nodestats"
)

const (
	connectTimeout = 10 * time.Second
	queryTimeout   = 3 * time.Second
	// cleanUpTimeout bounds the removal of a topic, which goes on after an interrupt.
	cleanUpTimeout = 15 * time.Second
)

// LeftTopicError means that a topic which the benchmark made could not be removed.
type LeftTopicError struct {
	Topic string
	Err   error
}

func (e *LeftTopicError) Error() string {
	return fmt.Sprintf("the topic %s may be left on the cluster: %v", e.Topic, e.Err)
}

func (e *LeftTopicError) Unwrap() error { return e.Err }

// system is a target that is up and has been looked at.
type system struct {
	cluster Cluster // nil unless it was launched
	admin   *wire.Admin
	addrs   map[int32]string
	// reports is true if the nodes answer nodestats.Query, as Weir's do.
	reports bool
	// sameMachine is true if every node shares the client's cores.
	sameMachine bool
	record      result.System
}

// connect launches the target if need be. The caller must call close.
func connect(ctx context.Context, target Target, opts LaunchOptions, machine nodestats.Hardware) (_ *system, err error) {
	s := &system{record: result.System{Name: target.Name}}
	seeds := target.Bootstrap
	if len(seeds) == 0 {
		if target.Launch == nil {
			return nil, errors.New("a target needs Bootstrap or Launch")
		}
		if s.cluster, err = target.Launch(ctx, opts); err != nil {
			return nil, err
		}
		s.record.Local = true
		for _, node := range s.cluster.Nodes() {
			seeds = append(seeds, node.Addr)
		}
	}
	s.admin = wire.NewAdmin(seeds)
	if err := s.discover(ctx, machine); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *system) discover(ctx context.Context, machine nodestats.Hardware) error {
	greeting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := s.admin.CheckVersions(greeting); err != nil {
		return fmt.Errorf("cannot use the cluster: %w", err)
	}
	brokers, err := s.admin.Brokers(greeting)
	if err != nil {
		return err
	}
	s.addrs, s.reports, s.sameMachine = brokers.Addrs, true, true
	for _, id := range s.ids() {
		// Kafka logs an error for the unknown request, so one refusal ends the asking.
		node := result.Node{ID: id}
		if stats, ok := s.query(ctx, id); ok {
			node.Hardware, s.record.Version = &stats.Hardware, stats.Version
		} else {
			s.reports = false
		}
		if s.cluster != nil {
			node.Hardware = &machine
		}
		s.sameMachine = s.sameMachine && (loopback(s.addrs[id]) || node.Hardware != nil && node.Hardware.Host == machine.Host)
		s.record.Nodes = append(s.record.Nodes, node)
	}
	return nil
}

func loopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr) // the address came from net.JoinHostPort
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (s *system) close() error {
	s.admin.Close()
	if s.cluster == nil {
		return nil
	}
	return s.cluster.Close()
}

func (s *system) ids() []int32 { return slices.Sorted(maps.Keys(s.addrs)) }

func (s *system) query(ctx context.Context, id int32) (nodestats.Stats, bool) {
	if !s.reports {
		return nodestats.Stats{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	stats, err := nodestats.Query(ctx, s.addrs[id])
	return stats, err == nil
}

// pid is 0 for a node that is down or was not launched.
func (s *system) pid(id int32) int {
	if s.cluster != nil {
		for _, node := range s.cluster.Nodes() {
			if node.ID == id {
				return node.Pid
			}
		}
	}
	return 0
}

// checkRunning returns an error if a launched node, other than the excused, has exited.
func (s *system) checkRunning(excused int32) error {
	for _, id := range s.ids() {
		if s.cluster != nil && id != excused && s.pid(id) == 0 {
			return fmt.Errorf("node %d has exited", id)
		}
	}
	return nil
}

// adminWithout is for the time when one node cannot be relied on to answer.
func (s *system) adminWithout(node int32) *wire.Admin {
	var seeds []string
	for _, id := range s.ids() {
		if id != node {
			seeds = append(seeds, s.addrs[id])
		}
	}
	return wire.NewAdmin(seeds)
}

// withTopic makes a topic, waits until it is in sync, calls use, and removes it.
func (s *system) withTopic(ctx context.Context, partitions, replicas int, configs map[string]string, use func(wire.Topic) error) (err error) {
	if err := s.checkRunning(wire.NoNode); err != nil {
		return err
	}
	name := wire.NewTopicName()
	defer func() {
		if err != nil && s.cluster != nil {
			return // the error ends the benchmark, and the cluster goes with all its data
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		if cause := s.admin.DeleteTopic(ctx, name); cause != nil {
			err = errors.Join(err, &LeftTopicError{Topic: name, Err: cause})
		}
	}()
	if err := s.admin.CreateTopic(ctx, name, partitions, replicas, configs); err != nil {
		return err
	}
	topic, err := s.admin.AwaitTopic(ctx, name, func(t wire.Topic) error {
		if len(t.Partitions) != partitions {
			return fmt.Errorf("it has %d partitions of %d", len(t.Partitions), partitions)
		}
		return inSync(t)
	})
	if err != nil {
		return fmt.Errorf("the new topic is not ready: %w", err)
	}
	return use(topic)
}

func inSync(t wire.Topic) error { return t.CheckInSync(wire.NoNode) }

// settle gives launched nodes a moment to finish earlier work, such as deleting
// the last run's topic, so that it is not charged to the next.
func (s *system) settle(ctx context.Context) error {
	const window, patience, quiet = 20 * time.Millisecond, time.Second, 0.25
	cpu := func() (seconds float64) {
		for _, id := range s.ids() {
			if used := nodestats.ProcessOf(s.pid(id)).CPUSeconds; used != nil {
				seconds += *used
			}
		}
		return seconds
	}
	for end := time.Now().Add(patience); s.cluster != nil && time.Now().Before(end); {
		before := cpu()
		if err := wire.Sleep(ctx, window); err != nil {
			return err
		}
		if cpu()-before < quiet*window.Seconds() {
			break
		}
	}
	return nil
}
