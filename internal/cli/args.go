package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirlog/weir/internal/config"
)

func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageErrorf("unexpected argument %q", args[0])
	}
	return nil
}

// topicFirst accepts a topic's name, and anything after it.
func topicFirst(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageErrorf("name a topic, as in: %s logs", cmd.CommandPath())
	}
	return config.CheckTopicName(args[0])
}

// oneTopic accepts a topic's name alone.
func oneTopic(cmd *cobra.Command, args []string) error {
	if err := topicFirst(cmd, args); err != nil {
		return err
	}
	return noArguments(cmd, args[1:])
}

// anyTopics accepts any number of topics' names.
func anyTopics(_ *cobra.Command, args []string) error {
	for _, name := range args {
		if err := config.CheckTopicName(name); err != nil {
			return err
		}
	}
	return nil
}

// keyValues parses the values of a repeated key=value flag. The last value of a key wins.
func keyValues(flag string, items []string) (map[string]string, error) {
	settings := map[string]string{}
	for _, item := range items {
		key, value, ok := strings.Cut(item, "=")
		if key = strings.TrimSpace(key); !ok || key == "" {
			return nil, usageErrorf("--%s %q: write key=value", flag, item)
		}
		settings[key] = strings.TrimSpace(value)
	}
	return settings, nil
}

// offerChoices makes the shell complete a flag's value from choices.
func offerChoices(cmd *cobra.Command, flag string, choices ...string) {
	if err := cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)); err != nil {
		panic(err) // the flag is not defined, which every run of the program would show
	}
}
