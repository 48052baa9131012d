package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// fetchBytes bounds one fetch from one broker, before decompression.
const fetchBytes = 8 << 20

type consumeFlags struct {
	clientFlags
	fromBeginning bool
	maxMessages   int64
	exitAtEnd     bool
	timeout       time.Duration
}

func newConsumeCommand() *cobra.Command {
	f := new(consumeFlags)
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, one to a line",
		Long: `Print the value of each record and a newline, until Ctrl-C. Only new records are printed, unless
--from-beginning is given. Each partition's records come in order. The topic is never created.

Bytes go to a pipe or a file as they are; on a terminal, control characters are escaped.`,
		Example: `  weir consume logs
  weir consume logs --from-beginning --exit-at-end > copy.log
  weir consume logs --from-beginning --max-messages 5 --json`,
		Args:              oneTopic,
		ValidArgsFunction: f.completeFirstTopic(cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case cmd.Flags().Changed("max-messages") && f.maxMessages < 1:
				return usageErrorf("--max-messages must be 1 or more, not %d", f.maxMessages)
			case f.timeout <= 0:
				return usageErrorf("--timeout must be positive, as in 30s")
			}
			err := f.run(cmd, args[0])
			// Ctrl-C is how following a topic ends, but a copy that it cuts short has failed.
			if errors.Is(err, errInterrupted) && !f.exitAtEnd {
				return nil
			}
			return err
		},
	}
	f.register(cmd)
	cmd.PersistentFlags().Lookup("json").Usage = "print each record as one line of JSON, with its offset, key and headers"
	flags := cmd.Flags()
	flags.BoolVar(&f.fromBeginning, "from-beginning", false, "start at the oldest record, not after the newest")
	flags.Int64VarP(&f.maxMessages, "max-messages", "n", 0, "exit after `N` records")
	flags.BoolVarP(&f.exitAtEnd, "exit-at-end", "e", false, "exit after the records that were committed at the start")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Second, "with --exit-at-end, fail when nothing can be read for this long")
	return cmd
}

// consumer is one run of `weir consume`.
type consumer struct {
	*consumeFlags
	client *kgo.Client
	topic  topicState
	out    *recordWriter
	stderr io.Writer

	ends    map[int32]int64 // with --exit-at-end, where each unfinished partition ends
	printed int64
	trouble string // the last that was reported, until it passes
}

func (f *consumeFlags) run(cmd *cobra.Command, topic string) error {
	client, err := f.connect(cmd.Context(),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxWait(time.Second),
		kgo.RequestTimeoutOverhead(3*time.Second), // with the wait, how long a frozen leader holds a fetch
		kgo.AlwaysRetryEOF(),
		kgo.KeepControlRecords(), // a partition may end in a transaction's marker
	)
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, stop := watchOutput(cmd.Context(), cmd.OutOrStdout())
	defer stop()
	c := &consumer{consumeFlags: f, client: client, out: newRecordWriter(cmd.OutOrStdout(), f.json), stderr: cmd.ErrOrStderr()}
	if err = c.assign(ctx, topic); err == nil {
		err = c.printRecords(ctx)
	}
	if errors.Is(context.Cause(ctx), errOutputClosed) {
		return errOutputClosed
	}
	return err
}

// assign fixes where each partition starts and, with --exit-at-end, where it ends.
func (c *consumer) assign(ctx context.Context, topic string) (err error) {
	for start := time.Now(); ; {
		if c.topic, err = loadTopic(ctx, c.client, topic); err != nil {
			return err
		}
		// Without an end to find, there is no need to wait for a partition that is down.
		if err = loadWatermarks(ctx, c.client, []topicState{c.topic}); err == nil || !c.exitAtEnd {
			break
		}
		if !pause(ctx, retryPause) {
			return errInterrupted
		}
		if waited := time.Since(start); waited > c.timeout {
			return fmt.Errorf("cannot find the end of topic %s: %w", topic, err)
		} else if waited > stallNotice {
			c.report(err)
		}
	}

	starts := map[int32]kgo.Offset{}
	c.ends = map[int32]int64{}
	for _, p := range c.topic.Partitions {
		switch {
		case c.exitAtEnd && (!c.fromBeginning || *p.LowWatermark >= *p.HighWatermark):
		case c.exitAtEnd:
			starts[p.Partition], c.ends[p.Partition] = kgo.NewOffset().At(*p.LowWatermark), *p.HighWatermark
		case c.fromBeginning:
			starts[p.Partition] = kgo.NewOffset().AtStart()
		case p.HighWatermark != nil:
			starts[p.Partition] = kgo.NewOffset().At(*p.HighWatermark)
		default:
			starts[p.Partition] = kgo.NewOffset().AtEnd()
		}
	}
	c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts})
	switch {
	case c.fromBeginning:
	case c.exitAtEnd:
		fmt.Fprintf(c.stderr, "Already at the end of %s; --from-beginning prints what it holds.\n", topic)
	default:
		fmt.Fprintf(c.stderr, "Waiting for new records in %s; --from-beginning prints the old ones too.\n", topic)
	}
	return nil
}

func (c *consumer) done() bool {
	return c.exitAtEnd && len(c.ends) == 0 || c.maxMessages > 0 && c.printed == c.maxMessages
}

func (c *consumer) printRecords(ctx context.Context) error {
	for progress := time.Now(); !c.done(); {
		pollCtx, cancel := context.WithTimeout(ctx, min(stallNotice, c.timeout))
		fetches := c.client.PollFetches(pollCtx)
		cancel()
		if ctx.Err() != nil {
			return errInterrupted
		}
		for records := fetches.RecordIter(); !records.Done() && !c.done(); {
			if err := c.take(records.Next()); err != nil {
				return err
			}
		}
		if err := c.out.flush(); err != nil || c.done() {
			return err
		}
		if err := c.judge(fetches.Errors()); err != nil {
			return err
		}
		if !fetches.Empty() {
			progress = time.Now()
			c.report(nil)
		} else if err := c.checkIdle(ctx, time.Since(progress)); err != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) take(r *kgo.Record) error {
	if c.exitAtEnd {
		end, unfinished := c.ends[r.Partition]
		if unfinished && r.Offset >= end-1 {
			delete(c.ends, r.Partition)
			c.client.PauseFetchPartitions(map[string][]int32{r.Topic: {r.Partition}})
		}
		if !unfinished || r.Offset >= end {
			return nil
		}
	}
	if r.Attrs.IsControl() {
		return nil
	}
	c.printed++
	return c.out.write(r)
}

// judge returns the first error that reading on will not cure.
func (c *consumer) judge(errs []kgo.FetchError) error {
	for _, e := range errs {
		where := topicPartition{e.Topic, e.Partition}
		if loss, ok := errors.AsType[*kgo.ErrDataLoss](e.Err); ok {
			fmt.Fprintf(c.stderr, "The cluster has lost records of %s that were already read; going back from offset %d to %d.\n",
				where, loss.ConsumedTo, loss.ResetTo)
			continue
		}
		passing := kerr.IsRetriable(e.Err) && !errors.Is(e.Err, kerr.CorruptMessage)
		if !passing && !errors.Is(e.Err, context.DeadlineExceeded) && !kgo.IsRetryableBrokerErr(e.Err) {
			return fmt.Errorf("cannot read %s: %w", where, brokerError(e.Err, ""))
		}
	}
	return nil
}

// checkIdle tells a quiet topic from one that is gone or out of reach.
func (c *consumer) checkIdle(ctx context.Context, idle time.Duration) error {
	now, cause := diagnose(ctx, c.client, c.topic.Name)
	switch {
	case ctx.Err() != nil:
		return errInterrupted
	case now.missing(), len(now.Partitions) > 0 && now.id != c.topic.id:
		return fmt.Errorf("topic %s has been deleted", c.topic.Name)
	case c.exitAtEnd && idle >= c.timeout:
		return errors.Join(fmt.Errorf("read nothing for %v, with %s unfinished", c.timeout, counted(len(c.ends), "partition")), cause)
	}
	c.report(cause)
	return nil
}

// report tells of trouble once, until it changes or passes.
func (c *consumer) report(trouble error) {
	switch {
	case trouble == nil:
		c.trouble = ""
	case trouble.Error() != c.trouble:
		c.trouble = trouble.Error()
		fmt.Fprintf(c.stderr, "Still trying: %s.\n", printable(c.trouble))
	}
}
