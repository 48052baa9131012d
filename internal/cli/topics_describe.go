package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
)

// topicSummary is one row of `weir topics list`.
type topicSummary struct {
	Topic             string `json:"topic"`
	Partitions        int    `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"`
	UnderReplicated   int    `json:"under_replicated"`
	Offline           int    `json:"offline"`
}

func summarize(t topicState) topicSummary {
	s := topicSummary{Topic: t.Name, Partitions: len(t.Partitions), ReplicationFactor: t.ReplicationFactor}
	for _, p := range t.Partitions {
		if len(p.OutOfSync) > 0 {
			s.UnderReplicated++
		}
		if p.Leader < 0 {
			s.Offline++
		}
	}
	return s
}

const noTopicsHint = "There are no topics yet; 'weir topics create' makes one."

func newTopicsListCommand(flags *clientFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "list",
		Aliases:           []string{"ls"},
		Short:             "List topics, with how many partitions are under-replicated or offline",
		Example:           "  weir topics list\n  weir topics list --json | jq -r '.[].topic'",
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := flags.connect(cmd.Context())
			if err != nil {
				return err
			}
			defer client.Close()
			topics, err := loadTopics(cmd.Context(), client)
			if err != nil {
				return err
			}

			summaries := make([]topicSummary, len(topics))
			rows := newTable("TOPIC", "PARTITIONS", "REPLICAS", "UNDER-REPLICATED", "OFFLINE")
			for i, t := range topics {
				s := summarize(t)
				summaries[i] = s
				rows.add(s.Topic, strconv.Itoa(s.Partitions), strconv.Itoa(s.ReplicationFactor), strconv.Itoa(s.UnderReplicated), strconv.Itoa(s.Offline))
			}
			switch {
			case flags.json:
				return printJSON(cmd.OutOrStdout(), summaries)
			case len(topics) == 0:
				fmt.Fprintln(cmd.ErrOrStderr(), noTopicsHint)
				return nil
			}
			return rows.print(cmd.OutOrStdout())
		},
	}
}

func newTopicsDescribeCommand(flags *clientFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "describe [TOPIC...]",
		Short: "Show each partition's leader, replicas and watermarks",
		Long: `Show each partition of the named topics, or of all: its leader and leader epoch, its replicas,
those in sync (ISR) and those not, its first offset (LOW) and the end of its committed records (HIGH).`,
		Example:           "  weir topics describe logs",
		Args:              anyTopics,
		ValidArgsFunction: flags.completeTopics,
		RunE: func(cmd *cobra.Command, names []string) error {
			ctx := cmd.Context()
			client, err := flags.connect(ctx)
			if err != nil {
				return err
			}
			defer client.Close()
			topics, err := loadTopics(ctx, client, names...)
			if err != nil {
				return err
			}
			var problems []error
			for _, t := range topics {
				problems = append(problems, t.problem())
			}
			topics = slices.DeleteFunc(topics, func(t topicState) bool { return t.err != nil })

			// A partition in trouble is what people come to see, so it is no reason to fail.
			if err := loadWatermarks(ctx, client, topics); ctx.Err() != nil {
				return errInterrupted
			} else if err != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "Some watermarks are unknown: %s\n", printable(err.Error()))
			}
			switch {
			case flags.json:
				err = printJSON(cmd.OutOrStdout(), topics)
			case len(problems) == 0:
				fmt.Fprintln(cmd.ErrOrStderr(), noTopicsHint)
			default:
				err = printTopics(cmd.OutOrStdout(), topics)
			}
			if problem := errors.Join(problems...); problem != nil {
				return problem
			}
			return err
		},
	}
}

func printTopics(w io.Writer, topics []topicState) error {
	for i, t := range topics {
		heading := fmt.Sprintf("Topic %s: %s, replication factor %d\n", printable(t.Name), counted(len(t.Partitions), "partition"), t.ReplicationFactor)
		if i > 0 {
			heading = "\n" + heading
		}
		if err := printText(w, heading); err != nil {
			return err
		}
		rows := newTable("PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "OUT-OF-SYNC", "LOW", "HIGH")
		for _, p := range t.Partitions {
			leader := "none"
			if p.Leader >= 0 {
				leader = strconv.Itoa(int(p.Leader))
			}
			rows.add(strconv.Itoa(int(p.Partition)), leader, strconv.Itoa(int(p.LeaderEpoch)),
				idList(p.Replicas), idList(p.ISR), idList(p.OutOfSync), offsetText(p.LowWatermark), offsetText(p.HighWatermark))
		}
		if err := rows.print(w); err != nil {
			return err
		}
	}
	return nil
}

func offsetText(offset *int64) string {
	if offset == nil {
		return "-"
	}
	return strconv.FormatInt(*offset, 10)
}
