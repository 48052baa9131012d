package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// adminTimeout leaves the broker the 15 s that kadm gives it, and time to say why it failed.
	adminTimeout = 18 * time.Second
	// completionTimeout bounds how long the shell waits for the names of topics.
	completionTimeout = 500 * time.Millisecond
)

func newTopicsCommand() *cobra.Command {
	flags := new(clientFlags)
	cmd := &cobra.Command{
		Use:     "topics",
		Aliases: []string{"topic"},
		Short:   "Create, list, describe and delete topics",
	}
	flags.register(cmd)
	cmd.AddCommand(
		newTopicsCreateCommand(flags),
		newTopicsListCommand(flags),
		newTopicsDescribeCommand(flags),
		newTopicsDeleteCommand(flags),
	)
	return cmd
}

// topicOutcome is what creating or deleting one topic came to.
type topicOutcome struct {
	Topic             string `json:"topic"`
	Status            string `json:"status"` // created, exists, deleted, absent or failed
	Partitions        int32  `json:"partitions,omitempty"`
	ReplicationFactor int16  `json:"replication_factor,omitempty"`
	Error             string `json:"error,omitempty"`

	sentence string // for people, unless it failed
}

func failedOutcome(topic string, err error) topicOutcome {
	return topicOutcome{Topic: topic, Status: "failed", Error: err.Error()}
}

// reportOutcomes prints the outcomes, and returns the failures as one error.
func reportOutcomes(w io.Writer, asJSON bool, outcomes []topicOutcome) error {
	var text strings.Builder
	var failures []error
	for _, o := range outcomes {
		if o.Error != "" {
			failures = append(failures, errors.New(o.Error))
		} else {
			fmt.Fprintln(&text, printable(o.sentence))
		}
	}
	var err error
	if asJSON {
		err = printJSON(w, outcomes)
	} else {
		err = printText(w, text.String())
	}
	if len(failures) > 0 {
		return errors.Join(failures...)
	}
	return err
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func newTopicsCreateCommand(flags *clientFlags) *cobra.Command {
	var (
		partitions, replicas int
		settings             []string
		ifNotExists          bool
	)
	cmd := &cobra.Command{
		Use:   "create TOPIC...",
		Short: "Create topics",
		Example: `  weir topics create logs --partitions 12
  weir topics create payments --replication-factor 3 --config flush.messages=1`,
		Args:              cobra.MatchAll(topicFirst, anyTopics),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, names []string) error {
			partitions, err := countOrDefault(cmd, "partitions", partitions, math.MaxInt32)
			if err != nil {
				return err
			}
			replicas, err := countOrDefault(cmd, "replication-factor", replicas, math.MaxInt16)
			if err != nil {
				return err
			}
			overrides, err := keyValues("config", settings)
			if err != nil {
				return err
			}
			configs := map[string]*string{}
			for key, value := range overrides {
				configs[key] = &value
			}

			client, err := flags.connect(cmd.Context())
			if err != nil {
				return err
			}
			defer client.Close()
			ctx, cancel := context.WithTimeout(cmd.Context(), adminTimeout)
			defer cancel()
			responses, err := kadm.NewClient(client).CreateTopics(ctx, int32(partitions), int16(replicas), configs, distinct(names)...)
			if err != nil {
				return requestError(ctx, err)
			}
			var outcomes []topicOutcome
			for _, r := range responses.Sorted() {
				outcomes = append(outcomes, creationOutcome(r, ifNotExists))
			}
			return reportOutcomes(cmd.OutOrStdout(), flags.json, outcomes)
		},
	}
	cmd.Flags().IntVarP(&partitions, "partitions", "p", 0, "number of partitions (default: the broker's num.partitions)")
	cmd.Flags().IntVarP(&replicas, "replication-factor", "r", 0, "copies of each partition (default: the broker's default.replication.factor)")
	cmd.Flags().StringArrayVarP(&settings, "config", "c", nil, "a topic setting, as `key=value`; may be repeated")
	cmd.Flags().BoolVar(&ifNotExists, "if-not-exists", false, "succeed if the topic exists already, whatever its settings")
	return cmd
}

// countOrDefault returns the value of a flag, or without the flag -1, which leaves it to the broker.
func countOrDefault(cmd *cobra.Command, flag string, value, most int) (int, error) {
	if !cmd.Flags().Changed(flag) || value == -1 {
		return -1, nil
	}
	if value < 1 || value > most {
		return 0, usageErrorf("--%s must be from 1 to %d, not %d", flag, most, value)
	}
	return value, nil
}

func creationOutcome(r kadm.CreateTopicResponse, ifNotExists bool) topicOutcome {
	exists := errors.Is(r.Err, kerr.TopicAlreadyExists)
	switch {
	case exists && ifNotExists:
		return topicOutcome{Topic: r.Topic, Status: "exists", sentence: fmt.Sprintf("Topic %s exists already.", r.Topic)}
	case exists:
		return failedOutcome(r.Topic, fmt.Errorf("topic %s exists already; pass --if-not-exists to accept that", r.Topic))
	case r.Err != nil:
		return failedOutcome(r.Topic, fmt.Errorf("cannot create topic %s: %w", r.Topic, brokerError(r.Err, r.ErrMessage)))
	case r.NumPartitions < 1: // Kafka tells only those who may read the topic's settings
		return topicOutcome{Topic: r.Topic, Status: "created", sentence: fmt.Sprintf("Created topic %s.", r.Topic)}
	}
	return topicOutcome{
		Topic: r.Topic, Status: "created", Partitions: r.NumPartitions, ReplicationFactor: r.ReplicationFactor,
		sentence: fmt.Sprintf("Created topic %s: %s, replication factor %d.", r.Topic, counted(r.NumPartitions, "partition"), r.ReplicationFactor),
	}
}

func newTopicsDeleteCommand(flags *clientFlags) *cobra.Command {
	var ifExists bool
	cmd := &cobra.Command{
		Use:               "delete TOPIC...",
		Short:             "Delete topics and all their records",
		Example:           "  weir topics delete logs",
		Args:              cobra.MatchAll(topicFirst, anyTopics),
		ValidArgsFunction: flags.completeTopics,
		RunE: func(cmd *cobra.Command, names []string) error {
			client, err := flags.connect(cmd.Context())
			if err != nil {
				return err
			}
			defer client.Close()
			ctx, cancel := context.WithTimeout(cmd.Context(), adminTimeout)
			defer cancel()
			responses, err := kadm.NewClient(client).DeleteTopics(ctx, distinct(names)...)
			if err != nil {
				return requestError(ctx, err)
			}
			var outcomes []topicOutcome
			for _, r := range responses.Sorted() {
				outcomes = append(outcomes, deletionOutcome(r, ifExists))
			}
			return reportOutcomes(cmd.OutOrStdout(), flags.json, outcomes)
		},
	}
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if the topic does not exist")
	return cmd
}

func deletionOutcome(r kadm.DeleteTopicResponse, ifExists bool) topicOutcome {
	absent := errors.Is(r.Err, kerr.UnknownTopicOrPartition)
	switch {
	case absent && ifExists:
		return topicOutcome{Topic: r.Topic, Status: "absent", sentence: fmt.Sprintf("Topic %s does not exist.", r.Topic)}
	case absent:
		return failedOutcome(r.Topic, noSuchTopic(r.Topic))
	case r.Err != nil:
		return failedOutcome(r.Topic, fmt.Errorf("cannot delete topic %s: %w", r.Topic, brokerError(r.Err, r.ErrMessage)))
	}
	return topicOutcome{Topic: r.Topic, Status: "deleted", sentence: fmt.Sprintf("Deleted topic %s.", r.Topic)}
}

// completeTopics offers the cluster's topics to the shell, or nothing if it is slow to answer.
func (f *clientFlags) completeTopics(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	client, err := f.connect(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer client.Close()
	topics, _ := loadTopics(ctx, client) // there is nowhere to show an error
	var names []cobra.Completion
	for _, t := range topics {
		if strings.HasPrefix(t.Name, prefix) && !slices.Contains(given, t.Name) {
			names = append(names, printable(t.Name))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeFirstTopic completes a topic as the first argument, and leaves the rest to after.
func (f *clientFlags) completeFirstTopic(after cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(given) > 0 {
			return nil, after
		}
		return f.completeTopics(cmd, given, prefix)
	}
}
