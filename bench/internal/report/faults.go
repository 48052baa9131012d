package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/weirlog/weir/bench/internal/result"
)

func faultName(kind string) string {
	return cmp.Or(map[string]string{"kill": "kill -9", "freeze": "frozen", "term": "SIGTERM", "cut": "cut off"}[kind], kind)
}

func faultLabel(f result.Fault) string {
	text := fmt.Sprintf("%s, node %d", faultName(f.Kind), f.Node)
	if f.Controller != nil && *f.Controller {
		text += " (controller)"
	}
	return text
}

// longestGap is the worst that any partition saw, over the valid runs of one kind of fault.
func longestGap(s result.System, kind string) *result.Spread {
	var gaps []float64
	for _, f := range s.Faults {
		if f.Kind == kind && f.Void == "" && len(f.Gaps) > 0 {
			gaps = append(gaps, slices.Max(f.Gaps))
		}
	}
	if len(gaps) == 0 {
		return nil
	}
	return single(slices.Max(gaps))
}

func faults(s result.System) Section {
	section := Section{
		Title:  s.Name + ": failover",
		Header: []string{"fault", "longest gap ms", "least hit ms", "retries", "failed sends", "acknowledged", "lost", "doubled", "rejoined in s", "gap then ms"},
		Chart:  newChart("longest gap between acknowledgements, ms", s.Name),
		Notes:  []string{"A gap lies between two acks=all acknowledgements of one partition, for a client that retries at once."},
	}
	for _, f := range s.Faults {
		name, longest, least, lost, doubled := faultLabel(f), absent, absent, absent, absent
		var bar *result.Spread
		if f.Void != "" {
			name += " (void)"
		} else if len(f.Gaps) > 0 {
			gaps := result.SpreadOf(f.Gaps)
			longest, least, bar = number(gaps.Max), number(gaps.Min), single(gaps.Max)
		}
		if f.Audit != nil {
			lost, doubled = strconv.Itoa(f.Audit.Lost), strconv.Itoa(f.Audit.Doubled)
		}
		section.Rows = append(section.Rows, []string{
			name, longest, least, strconv.Itoa(f.Retries), strconv.Itoa(f.Failed), strconv.Itoa(f.Acknowledged),
			lost, doubled, number(f.RejoinSeconds), number(f.RejoinGap),
		})
		section.Chart.add(name, bar)
	}
	return section
}
