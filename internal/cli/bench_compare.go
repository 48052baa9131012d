package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirlog/weir/bench"
)

func newBenchCompareCommand() *cobra.Command {
	var output benchOutput
	cmd := &cobra.Command{
		Use:   "compare FILE...",
		Short: "Set saved runs side by side",
		Long: `Set saved runs side by side.

Rows are matched by their load. Each ratio says how many times better the first system is.
Given one file, it shows that report in full.`,
		Example: `  weir bench --save before.json
  weir bench --save after.json
  weir bench compare after.json before.json`,
		Args: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 {
				return usageErrorf("name the files that weir bench --save or --json wrote")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, files []string) error {
			var comparison bench.Comparison
			for i, file := range files {
				text, err := os.ReadFile(file)
				if err != nil {
					return err
				}
				report, err := bench.ReadReport(bytes.NewReader(text))
				if err != nil {
					return fmt.Errorf("%s: %w", file, err)
				}
				if len(files) == 1 {
					return output.write(cmd, report)
				}
				comparison.Add(reportLabel(files, i), report)
			}
			return output.write(cmd, &comparison)
		},
	}
	output.register(cmd)
	return cmd
}

// reportLabel is a file's bare name, or its path if another file has the same name.
func reportLabel(files []string, i int) string {
	name := filepath.Base(files[i])
	if slices.ContainsFunc(files, func(other string) bool { return other != files[i] && filepath.Base(other) == name }) {
		return files[i]
	}
	return strings.TrimSuffix(name, ".json")
}
